#include "witness/hub/requests.h"

#include <stdio.h>

#include "witness/diff/fields.h"
#include "witness/hub/tenants.h"
#include "witness/hub/webhooks.h"
#include "witness/log.h"

#define ID_BYTES 12
#define SUMMARY                                                                                          \
	"requests.id AS request_id, status, reason, requests.workload, requests.version, requests.env, " \
	"requests.kind, duration_sec, warmup_sec, requested_by, requested_at, expires_at, instance, "    \
	"started_at, finished_at, requests.baseline, verdict, headline "
#define IS_OPEN "finished_at IS NULL "
#define THAT_ONE "tenant = ?1 AND id = ?2 "

/* ?1 to ?8 of the statements that take an order. */
#define ORDER_TEXTS(tenant, order)                                                           \
	tenant, (order)->id, (order)->workload, (order)->version, (order)->env,              \
		(order)->is_replicate ? "replicate" : "head", NUMBER((order)->duration_sec), \
		NUMBER((order)->warmup_sec)

static _Atomic uint64_t outcome_counts[OUTCOME_COUNT];

/* Each agent's own captures are counted apart, so that a wide deploy cannot use up a pipeline's share. */
static int check_rate(sqlite3 *db, const json_t *tenant, const char *announcer,
		      struct request_receipt *receipt, struct error *error)
{
	static const char sql[] =
		"SELECT requested_at + 3600 - unixepoch() AS wait_sec FROM requests "
		"WHERE tenant = ?1 AND announcer IS ?2 AND requested_at > unixepoch() - 3600 "
		"ORDER BY requested_at DESC LIMIT 1 OFFSET ?3";
	int64_t rate = number_at(tenant, "rate");
	auto_json json_t *blocking = NULL;
	int result = control_row(db, sql, TEXTS(text_at(tenant, "name"), announcer, NUMBER(rate - 1)),
				 &blocking, error);

	if (result < 0 || !blocking)
		return result;
	receipt->retry_after_sec = number_at(blocking, "wait_sec");
	return error_set(error, -EDQUOT, "the limit of %lld requests an hour is reached; try again in %lld s",
			 (long long)rate, (long long)receipt->retry_after_sec);
}

static int insert(sqlite3 *db, struct actor actor, const struct tunnel_order *order, const char *announcer,
		  struct error *error)
{
	return control_run(
		db,
		"INSERT INTO requests (tenant, id, workload, version, env, kind, duration_sec, "
		"warmup_sec, requested_by, announcer, status, expires_at) SELECT ?1, ?2, ?3, ?4, ?5, "
		"?6, ?7, ?8, ?9, ?10, 'queued', unixepoch() + expiry_sec FROM tenants WHERE name = ?1",
		TEXTS(ORDER_TEXTS(actor.tenant, order), actor.name, announcer), error);
}

static int add(sqlite3 *db, struct actor actor, struct tunnel_order *order, struct request_receipt *receipt,
	       struct error *error)
{
	static const char sql[] =
		"SELECT id FROM requests INDEXED BY open_requests WHERE tenant = ?1 AND " IS_OPEN
		"AND workload = ?3 AND version = ?4 AND env = ?5 AND kind = ?6 AND "
		"duration_sec = ?7 AND warmup_sec = ?8";
	auto_json json_t *tenant = NULL;
	auto_json json_t *equal = NULL;
	uint8_t random[ID_BYTES];
	int result = tenants_get_enabled(db, actor.tenant, &tenant, error);

	result = result ?: control_row(db, sql, TEXTS(ORDER_TEXTS(actor.tenant, order)), &equal, error);
	if (result < 0)
		return result;
	receipt->is_duplicate = equal;
	if (equal) {
		snprintf(order->id, sizeof(order->id), "%s", text_at(equal, "id"));
		return 0;
	}
	randombytes_buf(random, sizeof(random));
	sodium_bin2hex(order->id, sizeof(order->id), random, sizeof(random));
	return check_rate(db, tenant, NULL, receipt, error) ?: insert(db, actor, order, NULL, error);
}

int requests_add(sqlite3 *db, struct actor actor, struct tunnel_order *order, struct request_receipt *receipt,
		 struct error *error)
{
	int result = control_begin(db, error) ?: add(db, actor, order, receipt, error);

	result = database_end_transaction(db, result, error);
	if (result == 0 && !receipt->is_duplicate)
		log_line("%s: %s asks for %s %s: request %s", actor.tenant, actor.name, order->workload,
			 order->version, order->id);
	return result;
}

static int announce(sqlite3 *db, const struct caller *agent, const struct tunnel_order *order,
		    struct request_receipt *receipt, struct error *error)
{
	const char *announcer = NUMBER(agent->serial);
	auto_json json_t *tenant = NULL;
	auto_json json_t *known = NULL;
	int result = control_row(db, "SELECT announcer FROM requests WHERE " THAT_ONE,
				 TEXTS(agent->tenant, order->id), &known, error);

	receipt->is_duplicate = known;
	if (known && (int64_t)number_at(known, "announcer") != agent->serial)
		return error_set(error, -EEXIST, "another request has that id");
	if (known)
		return 0;
	result = result ?: tenants_get_enabled(db, agent->tenant, &tenant, error);
	result = result ?: check_rate(db, tenant, announcer, receipt, error);
	result = result ?: insert(db, (struct actor){ agent->tenant, "deploy" }, order, announcer, error);
	result = result ?: requests_start(db, agent, order->id, error);
	return result ? MIN(result, 0) : error_set(error, -EKEYREJECTED, "this agent was revoked");
}

int requests_announce(sqlite3 *db, const struct caller *agent, const struct tunnel_order *order,
		      struct request_receipt *receipt, struct error *error)
{
	int result = control_begin(db, error) ?: announce(db, agent, order, receipt, error);

	return database_end_transaction(db, result, error);
}

int requests_get(sqlite3 *db, const char *tenant, const char *id, json_t **ret, struct error *error)
{
	static const char sql[] = "SELECT " SUMMARY ", baseline_requests, meta AS capture, requests.diff "
				  "FROM requests LEFT JOIN captures ON captures.id = requests.capture "
				  "WHERE tenant = ?1 AND requests.id = ?2";
	json_t *request;
	int result = control_row(db, sql, TEXTS(tenant, id), &request, error);

	if (result < 0)
		return result;
	if (!request)
		return error_set(error, -ENOENT, "there is no such request");
	json_object_set_new(request, "capture",
			    json_loads(text_at(request, "capture"), 0, NULL) ?: json_null());
	*ret = request;
	return 0;
}

int requests_list(sqlite3 *db, const char *tenant, const struct request_filter *filter, json_t **ret,
		  struct error *error)
{
	return control_rows(
		db,
		"SELECT " SUMMARY "FROM requests WHERE tenant = ?1 AND serial < iif(?2 IS NULL, "
		"1 << 62, (SELECT serial FROM requests WHERE " THAT_ONE ")) AND workload = "
		"coalesce(?3, workload) AND env = coalesce(?4, env) AND status = coalesce(?5, status) "
		"ORDER BY serial DESC LIMIT ?6",
		TEXTS(tenant, filter->before, filter->workload, filter->env, filter->status,
		      NUMBER(filter->limit)),
		ret, error);
}

int requests_list_queued(sqlite3 *db, json_t **ret, struct error *error)
{
	return control_rows(
		db,
		"SELECT serial, tenant, id, workload, version, env, kind, duration_sec, warmup_sec, "
		"expires_at < unixepoch() AS is_expired, expires_at - requested_at AS expiry_sec, "
		"(SELECT agent FROM requests WHERE tenant = own.tenant AND workload = own.workload "
		"AND delivered ORDER BY serial DESC LIMIT 1) AS last_agent "
		"FROM requests AS own INDEXED BY open_requests WHERE " IS_OPEN
		"AND status = 'queued' ORDER BY serial",
		NULL, ret, error);
}

int requests_start(sqlite3 *db, const struct caller *agent, const char *id, struct error *error)
{
	static const char sql[] =
		"UPDATE requests SET status = 'running', agent = ?3, instance = ?4, started_at = unixepoch() "
		"WHERE " THAT_ONE "AND status = 'queued' AND (SELECT enabled FROM tenants WHERE name = ?1) "
		"AND (SELECT revoked_at IS NULL FROM agents WHERE serial = ?3)";

	return control_run(db, sql, TEXTS(agent->tenant, id, NUMBER(agent->serial), agent->name), error)
		       ?: sqlite3_changes(db);
}

int requests_hand_back(sqlite3 *db, const struct caller *agent, const char *id, struct error *error)
{
	return control_run(db,
			   "UPDATE requests SET status = 'queued', agent = NULL, instance = NULL, "
			   "started_at = NULL WHERE " THAT_ONE "AND status = 'running' AND agent = ?3",
			   TEXTS(agent->tenant, id, NUMBER(agent->serial)), error);
}

static int publish(sqlite3 *db, const char *tenant, const char *id, struct error *error)
{
	auto_json json_t *request = NULL;
	struct error text;
	int result = requests_get(db, tenant, id, &request, error);

	if (result < 0)
		return result;

	const char *env = text_at(request, "env");
	const char *detail = text_at(request, *text_at(request, "reason") ? "reason" : "headline");

	error_format(&text, "%s %s%s%s: %s%s%s", text_at(request, "workload"), text_at(request, "version"),
		     *env ? " in " : "", env, text_at(request, "status"), *detail ? ": " : "", detail);
	result = webhooks_queue(db, tenant, "capture.finished", text.text, request, error);
	if (result == 0)
		log_line("%s: request %s for %s", tenant, id, text.text);
	return result;
}

int requests_finish(sqlite3 *db, const char *tenant, const char *id, enum outcome_status status,
		    const char *reason, struct error *error)
{
	int result = control_run(db,
				 "UPDATE requests SET status = ?3, reason = nullif(?4, ''), "
				 "finished_at = unixepoch() WHERE " THAT_ONE "AND " IS_OPEN,
				 TEXTS(tenant, id, outcome_names[status], reason), error);

	if (result == 0 && sqlite3_changes(db) == 0)
		return error_set(error, -EEXIST, "the request already has its outcome");
	result = result ?: publish(db, tenant, id, error);
	outcome_counts[status] += result == 0;
	return result;
}

int requests_fail(sqlite3 *db, const char *tenant, const char *id, const char *reason, struct error *error)
{
	int result =
		control_begin(db, error) ?: requests_finish(db, tenant, id, OUTCOME_FAILED, reason, error);

	result = database_end_transaction(db, result, error);
	return result == -EEXIST ? 0 : result;
}

static bool is_held(const struct tunnel_holding *holding, const char *id)
{
	for (size_t i = 0; i < holding->count; i++)
		if (equals(holding->ids[i], id))
			return true;
	return false;
}

int requests_settle(sqlite3 *db, const struct caller *agent, const struct tunnel_holding *holding,
		    struct error *error)
{
	static const char sql[] =
		"SELECT id FROM requests INDEXED BY open_requests WHERE tenant = ?1 AND " IS_OPEN
		"AND agent = ?2";
	auto_json json_t *running = NULL;
	struct error reason;
	json_t *request;
	size_t i;
	int result = control_rows(db, sql, TEXTS(agent->tenant, NUMBER(agent->serial)), &running, error);

	error_format(&reason, "the capture was interrupted: %s reconnected without it; ask again",
		     agent->name);
	json_array_foreach(running, i, request)
		if (result == 0 && !is_held(holding, text_at(request, "id")))
			result = requests_fail(db, agent->tenant, text_at(request, "id"), reason.text, error);
	return result;
}

/* An agent cannot deliver to a hub that is down, so that time does not count against it. */
int requests_fail_hopeless(sqlite3 *db, time_t hub_started_at, struct error *error)
{
	static const char sql[] =
		"SELECT own.tenant, own.id, CASE "
		"WHEN status = 'queued' AND NOT enabled THEN 'the profiler was disabled' "
		"WHEN revoked_at THEN 'the agent ' || own.instance || ' was revoked' "
		"WHEN unixepoch() > max(started_at + warmup_sec + duration_sec, ?1 + 0) + expiry_sec THEN "
		"own.instance || ' sent no result within ' || expiry_sec || ' s of the end of the capture' "
		"END AS why FROM requests AS own INDEXED BY open_requests JOIN tenants ON name = own.tenant "
		"LEFT JOIN agents ON agents.serial = agent WHERE " IS_OPEN "AND why IS NOT NULL";
	auto_json json_t *hopeless = NULL;
	json_t *request;
	size_t i;
	int result = control_rows(db, sql, TEXTS(NUMBER(hub_started_at)), &hopeless, error);

	json_array_foreach(hopeless, i, request)
		result = result
				 ?: requests_fail(db, text_at(request, "tenant"), text_at(request, "id"),
						  text_at(request, "why"), error);
	return result;
}

uint64_t requests_outcome_count(enum outcome_status status)
{
	return outcome_counts[status];
}
