/* Runs the probes that take samples for one window, and keeps all that Witness costs within the budget. */
#pragma once

#include <pthread.h>

#include "ptop/monitor/heap_lane.h"
#include "ptop/monitor/kernel_lanes.h"
#include "ptop/monitor/sweeper.h"

struct governor {
	struct probes *probes;
	const struct capture_request *request;
	clockid_t worker_clock;
	struct budget budget;
	struct counters timers;
	struct lane lanes[LANE_COUNT]; /* those in use have a `state` */
	pthread_t threads[LANE_COUNT];
	bool is_running[LANE_COUNT];
	struct kernel_lane kernel_lanes[LANE_COUNT];
	struct heap_lane heap;
	struct sweeper sweeper;
	uint64_t started_ns, own_cpu_at_start_ns;
	double cores;	      /* what the budget is a share of */
	uint64_t overhead_ns; /* up to the last governor_review() */
	bool followed_blocks; /* throughout the window */
};

/* Attaches the probes and measures what they cost. One that fails is only marked so. */
void governor_prepare(struct governor *governor, struct probes *probes,
		      const struct capture_request *request);

/* Opens the window. */
void governor_start(struct governor *governor, pid_t worker);

/* Works out afresh what is left for the lanes. Call it about once a second. */
void governor_review(struct governor *governor);

/* Closes the window. The lanes take their probes off, which governor_join() waits for. */
void governor_stop(struct governor *governor);
void governor_join(struct governor *governor);

/* Accepts one that is zeroed, or was never started. */
void governor_free(struct governor *governor);
