/* Copies samples from one profile into another, where those with the same stack and labels add up. */
#pragma once

#include "common/profile.h"

/* A zeroed one copies all as it is. */
struct copying {
	size_t first_type;		 /* of the source: the one that is the other's first */
	size_t first_sample, end_sample; /* the range to copy; an end of 0 is that of the source */
	bool subtracts;
	/* Gives the label set in `to` for one in `from`, or -ENOENT to leave its samples out. */
	int (*relabel)(void *context, struct profile *to, const struct profile *from, uint32_t labels);
	void *context;
};

/* A profile with no samples, but the times and main mapping of `from`, and `count` of its types. */
int samples_new_like(const struct profile *from, size_t first_type, size_t count, struct profile **ret);

/* Samples whose values are all 0 are left out. */
int samples_copy(struct profile *to, const struct profile *from, const struct copying *how);

/* One label of `from`, with its strings added to `to`. */
int samples_copy_label(struct profile *to, const struct profile *from, const struct profile_label *label,
		       struct profile_label *ret);

/* Whether the two have the same sample types, so that one may be copied into the other. */
bool samples_are_alike(const struct profile *a, const struct profile *b);
