/* pprof's drop_frames and keep_frames, with which a profiler hides its own frames. */
#pragma once

#include "common/profile.h"

/*
 * From the root, removes the first frame that is dropped and not kept, with all that it calls. -EINVAL, for a
 * pattern that is malformed or too costly, leaves the profile as it was.
 */
int prune_profile(struct profile *profile, struct error *error);
