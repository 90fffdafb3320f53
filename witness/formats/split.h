/* Which axis each sample type of another tool's profile belongs to. */
#pragma once

#include "common/profile.h"

struct split_axis {
	const char *name; /* may point into the profile's strings */
	size_t types[PROFILE_TYPES_MAX], type_count;
};

/* Returns the number of axes. The first is the one to show by default. */
size_t split_by_axis(const struct profile *profile, struct split_axis axes[PROFILE_TYPES_MAX]);

/* A profile with only that axis's types, and only the samples that have a value in them. */
int split_copy(const struct profile *profile, const struct split_axis *axis, struct profile **ret);
