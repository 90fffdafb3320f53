/* Takes each window that ptop commits: labels its replicas, publishes their profiles and notes their
 * releases. */
#pragma once

#include "common/intern.h"
#include "witness/continuous/deploys.h"
#include "witness/continuous/window.h"

/* A replica's number among those of its workload, which its successor takes over. */
struct seat {
	char workload[PROTOCOL_NAME_SIZE], container_id[sizeof(((struct replica_report *)0)->container_id)];
	uint32_t number, first_pid, live_pid;
	uint64_t start_ticks;
	/* What its version file said when it was first found, and for which path and executable. */
	char version[RELEASE_LABEL_MAX + 1], build_id[sizeof(((struct replica_report *)0)->build_id)];
	uint32_t version_file_crc;
};

/* Set the first two in a zeroed one. Any thread may use it. */
struct clerk {
	struct outlet *outlet;
	struct deploys *deploys;

	pthread_mutex_t mutex; /* for the rest */
	vec_of(struct seat) seats;
	struct intern said;
};

void clerk_free(struct clerk *clerk);
void clerk_take_window(struct clerk *clerk, struct window *window);

/* Logs the text, unless it has done so before: ptop repeats itself in every window. */
void clerk_take_note(struct clerk *clerk, const char *text);
