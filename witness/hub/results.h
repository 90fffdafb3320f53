/* The captures that requests end in. Each tenant's make a history, which gives its baselines. */
#pragma once

#include "witness/hub/requests.h"

/* For these two, a request that is not the agent's is -ENOENT. `process` may be NULL. */
int results_load_baseline(sqlite3 *db, const struct caller *agent, const char *id, const char *process,
			  struct baseline *baseline, struct error *error);

/* The first is the outcome, and a repeat changes nothing. -EEXIST when the hub has given the request up. */
int results_store(sqlite3 *db, const struct caller *agent, const char *id, const struct result *result,
		  struct error *error);

/* Appends the gzipped pprof of one axis. */
int results_read_axis(sqlite3 *db, const char *tenant, const char *id, const char *axis, struct buffer *out,
		      struct error *error);

/* Drops old requests that no longer have a capture, and old entries of the audit log. */
int results_forget_old(sqlite3 *db, struct error *error);
