/* How many independent observations stand behind a profile's values. Every error bar starts here. */
#pragma once

#include "common/profile.h"

/*
 * The effective number of samples for one sample type. `stated` is what the capture says of the axis, or 0.
 * Returns -ENOMEM or 0.
 */
int sample_size_estimate(const struct profile *profile, size_t type, double stated, double *ret);
