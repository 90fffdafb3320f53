/* Unwinds each snapshot and counts equal stacks. The stack's bytes go no further than this. */
#pragma once

#include "ptop/unwind/snapshot.h"
#include "ptop/worker/sites.h"
#include "ptop/worker/spaces.h"

struct tallied_stack {
	char thread_name[THREAD_NAME_SIZE];
	uint32_t sites[]; /* leaf first */
};

struct tally {
	struct sites *sites;
	struct intern stacks;
	vec_of(uint64_t) counts;
	uint64_t samples, truncated;
};

void tally_free(struct tally *tally);

/* `space` is NULL for a process of which nothing is known. */
int tally_add(struct tally *tally, const struct snapshot *snapshot, const struct space *space);

const struct tallied_stack *tally_stack(const struct tally *tally, size_t id, size_t *ret_depth);
