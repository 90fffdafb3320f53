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
	uint32_t replica;    /* it outlasts the regions, since a process is sampled while it exits */
	uint64_t born_ns;    /* the time of its fork or exec */
	struct guest *guest; /* the observer's; NULL for a process without a language runtime */
};

struct spaces {
	struct intern pids;
	vec_of(struct space) all;
	vec_of(struct space_change) changes; /* in order of time */
	size_t applied;
	/* May be NULL. It is told of each change once that has taken effect, and may not queue one. */
	int (*observe)(void *context, struct space *space, const struct space_change *change);
	void *context;
};

void spaces_free(struct spaces *spaces);

/* Samples from before the change may still be in the ring, so it only takes effect with spaces_advance(). */
int spaces_queue(struct spaces *spaces, const struct space_change *change);
int spaces_advance(struct spaces *spaces, uint64_t time_ns);

/* NULL for an unknown process. Valid until the next spaces_advance(). */
const struct space *spaces_find(const struct spaces *spaces, uint32_t pid);

/* NULL where no code is mapped. `space` may be NULL. */
const struct region *space_region(const struct space *space, uint64_t address);
