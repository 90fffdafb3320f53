/*
 * The captures of past versions, with their verdicts. A series is those of one workload and environment.
 * Several processes may use one history at once.
 */
#pragma once

#include <limits.h>

#include "witness/formats/capture.h"
#include "witness/store/database.h"

#define HISTORY_POOL_MAX 8

#define HISTORY_SCHEMA                                                                              \
	"CREATE TABLE captures (id INTEGER PRIMARY KEY, workload TEXT NOT NULL, env TEXT NOT NULL," \
	" version TEXT NOT NULL, kind TEXT NOT NULL, process TEXT, baseline TEXT,"                  \
	" mislabelled INTEGER NOT NULL, meta TEXT NOT NULL, diff TEXT);"                            \
	"CREATE INDEX captures_by_series ON captures (workload, env, id);"                          \
	"CREATE TABLE profiles (capture INTEGER NOT NULL REFERENCES captures ON DELETE CASCADE,"    \
	" axis TEXT NOT NULL, pprof BLOB NOT NULL, PRIMARY KEY (capture, axis))"

struct history {
	sqlite3 *db;
	const char *scope; /* NULL for one that has its file to itself */
};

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

/*
 * One of several in a database that has HISTORY_SCHEMA, kept apart by a `scope` with no '/' in it. It only
 * passes captures on, so the axes that it loads have their `pprof` and no `profile`.
 */
static inline struct history history_within(sqlite3 *db, const char *scope)
{
	return (struct history){ db, scope };
}

/* Sets the `baseline` and `is_mislabelled` of a zeroed entry, for a capture that is about to be added. */
int history_find_baseline(struct history *history, const struct capture *capture, struct history_entry *entry,
			  struct error *error);
void history_entry_release(struct history_entry *entry);

/* Fills a zeroed pool with the latest captures of `version` in the series of `peer`. */
int history_load_pool(struct history *history, const struct capture *peer, const char *version,
		      struct history_pool *pool, struct error *error);
void history_pool_release(struct history_pool *pool);

/* The ids of those captures, as the text of a JSON array. */
int history_list_pool(struct history *history, const struct capture *peer, const char *version, char **ret,
		      struct error *error);

/* Stores all of the capture or none of it. Its axes must come from capture_add_pprof(). */
int history_add(struct history *history, const struct capture *capture, const struct history_entry *entry,
		struct error *error);

/* The same, within the caller's transaction. */
int history_insert(struct history *history, const struct capture *capture, const struct history_entry *entry,
		   int64_t *ret_id, struct error *error);

/*
 * Returns 1 when the capture was dropped. It stays while the next version would be compared with it, or a
 * replicate of the latest one would. Foreign keys must be on.
 */
int history_drop_unless_current(struct history *history, int64_t id, struct error *error);

/* An array, oldest first, of each capture.json plus "id", "baseline", "verdict" and "diff". */
int history_list(struct history *history, json_t **ret, struct error *error);
