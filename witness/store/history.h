/*
 * The captures of past versions, with their verdicts. A series is those of one workload and environment.
 * Several processes may use one history at once.
 */
#pragma once

#include <limits.h>

#include "witness/formats/capture.h"

#define HISTORY_POOL_MAX 8

struct history;

/* What is kept beside a capture. */
struct history_entry {
	char *baseline; /* the prior version, or NULL */
	/* Its process is one that the baseline measured, so it is never pooled and never a baseline. */
	bool is_mislabelled;
	json_t *diff; /* or NULL */
};

struct history_pool {
	struct capture *captures[HISTORY_POOL_MAX]; /* oldest first */
	size_t count;
};

/* `chosen` unless it is NULL, else RUNNER_IDENTITY_DIR, else witness under the XDG state home. */
int history_choose_directory(const char *chosen, char path[PATH_MAX], struct error *error);

/* False only when there is certainly none. */
bool history_exists(const char *directory);

/* Creates it as needed. */
int history_open(const char *directory, struct history **ret, struct error *error);
void history_close(struct history *history);
DEFINE_RELEASE(struct history *, history_close)

/* Sets the `baseline` and `is_mislabelled` of a zeroed entry, for a capture that is about to be added. */
int history_find_baseline(struct history *history, const struct capture *capture, struct history_entry *entry,
			  struct error *error);
void history_entry_release(struct history_entry *entry);

/* Fills a zeroed pool with the latest captures of `version` in the series of `peer`. */
int history_load_pool(struct history *history, const struct capture *peer, const char *version,
		      struct history_pool *pool, struct error *error);
void history_pool_release(struct history_pool *pool);

/* Stores all of the capture or none of it. Its axes must come from capture_add_pprof(). */
int history_add(struct history *history, const struct capture *capture, const struct history_entry *entry,
		struct error *error);

/* An array, oldest first, of each capture.json plus "id", "baseline", "verdict" and "diff". */
int history_list(struct history *history, json_t **ret, struct error *error);
