/* Keeps a ptop running for every workload that opts in: starts, replaces and restarts them. */
#pragma once

#include "witness/continuous/watch.h"

struct orders {
	struct allowlist *list;
	struct pacing pacing;
	bool has_outlet;
};

/* The place of one ptop and its successors. */
struct post {
	struct watch_request request;
	struct watch *watch; /* NULL while it waits to try again */
	uint32_t failures;   /* in a row */
	uint64_t retry_ns;
};

/* Set the first two in a zeroed one. */
struct supervisor {
	const struct continuous_host *host;
	struct clerk *clerk;
	struct thread thread;

	pthread_mutex_t mutex;
	struct orders next; /* has a list until the thread takes it */

	/* The rest is the thread's. */
	struct orders orders;
	vec_of(struct post) posts;
	vec_of(struct watch *) retiring;
	bool is_sampling;
	uint64_t reunion_ns; /* when workloads that were set apart may share a ptop again, or 0 */
};

int supervisor_start(struct supervisor *supervisor, struct error *error);

/* Takes the list. Every ptop is replaced, with no gap, since each has read the earlier list itself. */
void supervisor_give_orders(struct supervisor *supervisor, struct orders orders);

/* Returns once the open windows have been published. */
void supervisor_stop(struct supervisor *supervisor);
