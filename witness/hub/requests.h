/*
 * Requests for captures. One is queued, then running on one agent, and then has its outcome. Each step is
 * a commit that holds only from the state before it, so there is never a second outcome.
 */
#pragma once

#include "witness/hub/tokens.h"
#include "witness/tunnel/bundle.h"
#include "witness/tunnel/message.h"

struct request_receipt {
	bool is_duplicate;
	int64_t retry_after_sec; /* set with -EDQUOT */
};

/* Gives the order a new id, or that of an equal request in flight. -EPERM when the profiler is disabled. */
int requests_add(sqlite3 *db, struct actor actor, struct tunnel_order *order, struct request_receipt *receipt,
		 struct error *error);

/* A capture that an agent has chosen to make. It is running from the start, and repeating it is harmless. */
int requests_announce(sqlite3 *db, const struct caller *agent, const struct tunnel_order *order,
		      struct request_receipt *receipt, struct error *error);

/* As docs/api.md gives it, or -ENOENT. */
int requests_get(sqlite3 *db, const char *tenant, const char *id, json_t **ret, struct error *error);

/* NULL matches anything. */
struct request_filter {
	const char *workload, *env, *status;
	const char *before; /* the id of a request */
	int64_t limit;
};

/* Newest first, without "capture" and "diff". */
int requests_list(sqlite3 *db, const char *tenant, const struct request_filter *filter, json_t **ret,
		  struct error *error);

/* Every tenant's, oldest first, with "tenant", "is_expired", and in "last_agent" who last ran the workload.
 */
int requests_list_queued(sqlite3 *db, json_t **ret, struct error *error);

/* Returns 1 when the request has become this agent's. */
int requests_start(sqlite3 *db, const struct caller *agent, const char *id, struct error *error);

/* For one that the agent was told to start, and could not. */
int requests_hand_back(sqlite3 *db, const struct caller *agent, const char *id, struct error *error);

/* Records the outcome and queues its event, within the caller's transaction. -EEXIST when it has one. */
int requests_finish(sqlite3 *db, const char *tenant, const char *id, enum outcome_status status,
		    const char *reason, struct error *error);

/* The same for a failure, as a transaction, and without complaint when it has an outcome. */
int requests_fail(sqlite3 *db, const char *tenant, const char *id, const char *reason, struct error *error);

/* Fails each that runs on the agent and that it does not hold. */
int requests_settle(sqlite3 *db, const struct caller *agent, const struct tunnel_holding *holding,
		    struct error *error);

/* Fails those of a disabled tenant or a revoked agent, and those whose result is overdue. */
int requests_fail_hopeless(sqlite3 *db, time_t hub_started_at, struct error *error);

/* Since this process started. */
uint64_t requests_outcome_count(enum outcome_status status);
