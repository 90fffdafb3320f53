/* What an agent will do for a hub, which it does not trust. Only admission_set_list() is for other threads.
 */
#pragma once

#include <pthread.h>

#include "witness/agent/runner.h"
#include "witness/agent/settings.h"

#define ADMISSION_MEMORY 1024

/* Hashes of the latest ids. */
struct id_memory {
	uint64_t hashes[ADMISSION_MEMORY];
	size_t count;
};

/* Set the first four, and leave the rest zero. */
struct admission {
	struct runner *runner;
	const char *ptop_path;
	uint32_t captures_per_hour;
	int stop_fd;

	pthread_mutex_t mutex; /* for the list */
	struct allowlist *list;

	uint64_t credit_spent_until_ns;
	bool is_flooded;
	uint64_t started_ns[CAPTURES_PER_HOUR_MAX]; /* a ring in step with `started` */
	struct id_memory started, put_off;
};

/* Takes the list, and frees the one before. */
void admission_set_list(struct admission *admission, struct allowlist *list);

/*
 * Acts on an offer or a start, and logs it. `flaw` is NULL, or why all of it but the id cannot be read.
 * Returns whether `answer` is to be sent.
 */
bool admission_consider(struct admission *admission, const struct tunnel_message *request,
			const struct error *flaw, struct tunnel_message *answer);
