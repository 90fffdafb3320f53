/* Shares the overhead budget among the lanes. Rates are CPU time per unit of time, so 0.01 is 1% of a core.
 */
#pragma once

#include <semaphore.h>

#include "bpf/record.h"
#include "common/base.h"

/*
 * A burst or a sweep runs on cold caches and leaves the target's cold. On a busy core, throughput falls by
 * about this many times what the meters see of it.
 */
#define INTERRUPTION_FACTOR 2.0

struct budget {
	_Atomic double pool;		    /* what is left for the lanes */
	_Atomic double demands[LANE_COUNT]; /* what each would spend if it were never thinned */
	uint64_t horizon_ns;	 /* over which a lane makes up for spending too much or too little */
	_Atomic uint64_t end_ns; /* when the window is due to close */
	sem_t stop;
};

/* A lane's fair part of the pool, together with whatever the others do not want. */
double budget_allowance(const struct budget *budget, enum lane_id lane);

/* Sleeps until that time of CLOCK_MONOTONIC. Returns false, at once, from when the lanes are to stop. */
bool budget_sleep_until(struct budget *budget, uint64_t deadline_ns);

/*
 * How long a slot that starts then should be, given the length wished for. The last one ends with the window,
 * since a draw that fell after it would be lost.
 */
double budget_fit_slot(const struct budget *budget, uint64_t from_ns, double wished_ns);

/* Uniform in [0, 1). */
static inline double random_fraction(void)
{
	return arc4random() * 0x1p-32;
}
