/* Each member's executable mappings, as they were at the time of the sample in hand. A zeroed one is empty.
 */
#pragma once

#include "common/intern.h"
#include "ptop/channel.h"

struct region {
	uint64_t start, end, file_offset;
	uint32_t file;
};

struct space {
	vec_of(struct region) regions; /* in order, and not overlapping */
	uint32_t program;	       /* the main executable's file */
};

struct spaces {
	struct intern pids;
	vec_of(struct space) all;
	vec_of(struct space_change) changes; /* in order of time */
	size_t applied;
};

void spaces_free(struct spaces *spaces);

/* Samples from before the change may still be in the ring, so it only takes effect with spaces_advance(). */
int spaces_queue(struct spaces *spaces, const struct space_change *change);
int spaces_advance(struct spaces *spaces, uint64_t time_ns);

/* NULL for an unknown process. Valid until the next spaces_advance(). */
const struct space *spaces_find(const struct spaces *spaces, uint32_t pid);

/* NULL where no code is mapped. `space` may be NULL. */
const struct region *space_region(const struct space *space, uint64_t address);
