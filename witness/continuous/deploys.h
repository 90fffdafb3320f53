/* Has each new release captured, once. Any thread may call these. */
#pragma once

#include "witness/continuous/continuous.h"
#include "witness/continuous/outlet.h"
#include "witness/continuous/releases.h"

/* A zeroed one has not started. */
struct deploys {
	const struct continuous_host *host;
	struct metrics *metrics;
	struct thread thread;
	char path[PATH_MAX];

	pthread_mutex_t mutex; /* for the rest */
	struct pacing pacing;
	struct releases releases;
};

int deploys_start(struct deploys *deploys, const struct continuous_host *host, struct metrics *metrics,
		  struct error *error);
void deploys_stop(struct deploys *deploys);
void deploys_configure(struct deploys *deploys, const struct pacing *pacing);

/* Takes note of each replica of a window, and then acts on them all. */
void deploys_see(struct deploys *deploys, const struct replica_report *replica);
void deploys_review(struct deploys *deploys);
