/* Packing blocks, finishing closed partitions and deleting expired ones, in steps between commits. */
#pragma once

#include "witness/series/writer.h"

#define UPKEEP_SWEEP_SEC 10

enum chore_kind {
	CHORE_PACK,
	CHORE_FINISH,
	CHORE_DELETE,
};

struct chore {
	enum chore_kind kind;
	int64_t partition;
};

/* A zeroed one sweeps at once. */
struct upkeep {
	vec_of(struct chore) chores;
	size_t done;
	uint64_t next_sweep_ns; /* monotonic */
};

/* Finds what is due and does a little of it, in a transaction of its own. */
int upkeep_step(struct upkeep *upkeep, struct writer *writer);

static inline bool upkeep_is_busy(const struct upkeep *upkeep)
{
	return upkeep->done < upkeep->chores.count;
}
