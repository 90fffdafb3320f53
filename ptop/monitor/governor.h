/* Runs the probes that take samples window after window, and keeps all that Witness costs within the budget.
 */
#pragma once

#include <pthread.h>

#include "ptop/monitor/heap_lane.h"
#include "ptop/monitor/kernel_lanes.h"
#include "ptop/monitor/sweeper.h"

/* What one lane did in a window. */
struct lane_tally {
	double covered_ns;
	uint32_t bursts, stretched_bursts, crowded_bursts;
	bool was_interrupted;
};

struct tally {
	uint64_t taken[SOURCE_COUNT], lost[SOURCE_COUNT];
	struct lane_tally lanes[LANE_COUNT];
};

/* Running totals of what the lanes do not account for. */
struct reckoning {
	uint64_t time_ns, fixed_ns;
	uint64_t taken[SOURCE_COUNT], lost[SOURCE_COUNT];
};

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
	struct bpf_link *socket_finder;
	struct reckoning at_start; /* of the window */
	struct tally tally;	   /* of the last window to end */
	double cores;		   /* what the budget is a share of */
	uint64_t overhead_ns;	   /* up to the last governor_review() */
	bool followed_blocks;	   /* throughout the window */
};

/* Attaches the probes and measures what they cost. One that fails is only marked so. */
void governor_prepare(struct governor *governor, struct probes *probes,
		      const struct capture_request *request);

/* Makes the sockets that the members have open theirs. governor_prepare() does it for the first members. */
void governor_claim_sockets(struct governor *governor);

/* Opens the window. */
void governor_start(struct governor *governor, pid_t worker);

/* Works out afresh what is left for the lanes. Call it about once a second. */
void governor_review(struct governor *governor);

/* Fills in `tally`. Unless the governor was stopped, the next window begins at once. */
void governor_turn(struct governor *governor);

/* Closes the window. The lanes take their probes off, which governor_join() waits for. */
void governor_stop(struct governor *governor);
void governor_join(struct governor *governor);

/* Accepts one that is zeroed, or was never started. */
void governor_free(struct governor *governor);
