#include "witness/hub/results.h"

#include "witness/diff/fields.h"
#include "witness/hub/agents.h"

#define REQUEST_LIFE_SEC (90 * 86400)
#define AUDIT_LIFE_SEC (400 * 86400)

static int find_own(sqlite3 *db, const struct caller *agent, const char *id, json_t **ret,
		    struct error *error)
{
	static const char sql[] = "SELECT workload, version, env, kind, status, delivered FROM requests "
				  "WHERE tenant = ?1 AND id = ?2 AND agent = ?3";
	int result = agents_check_live(db, agent->serial, error);

	result = result ?: control_row(db, sql, TEXTS(agent->tenant, id, NUMBER(agent->serial)), ret, error);
	return result < 0 || *ret ? result : error_set(error, -ENOENT, "this agent has no such request");
}

int results_load_baseline(sqlite3 *db, const struct caller *agent, const char *id, const char *process,
			  struct baseline *baseline, struct error *error)
{
	struct history history = history_within(db, agent->tenant);
	auto_json json_t *request = NULL;
	int result = find_own(db, agent, id, &request, error);

	if (result < 0)
		return result;
	if (!equals(text_at(request, "status"), "running"))
		return error_set(error, -EEXIST, "the request already has its outcome");
	if (json_object_set_new(request, "target", json_pack("{ss?}", "identity", process)) < 0)
		return error_set(error, -EINVAL, "process is not text");
	return baseline_load(&history, &(struct capture){ .meta = request }, baseline, error);
}

static int check_labels(const json_t *request, const struct capture *capture, struct error *error)
{
	static const char *const labels[] = { "workload", "version", "env", "kind" };

	for (size_t i = 0; i < ARRAY_SIZE(labels); i++)
		if (!equals(text_at(request, labels[i]), text_at(capture->meta, labels[i])))
			return error_set(error, -EINVAL, "the capture's \"%s\" is not that of the request",
					 labels[i]);
	return 0;
}

static size_t size_of(const struct capture *capture)
{
	size_t size = json_dumpb(capture->meta, NULL, 0, JSON_COMPACT);

	vec_for_each(axis, &capture->axes)
		size += axis->pprof.count;
	return size;
}

static int keep_capture(struct history *history, const char *tenant, const char *id,
			const struct result *result, struct error *error)
{
	static const char sql[] =
		"UPDATE requests SET capture = ?3, capture_size = ?4, baseline = ?5, verdict = nullif(?6, ''), "
		"headline = nullif(?7, ''), diff = ?8, baseline_requests = (SELECT json_group_array(id) FROM "
		"(SELECT id FROM requests WHERE tenant = ?1 AND capture IN (SELECT value FROM json_each(?9)) "
		"ORDER BY capture)) WHERE tenant = ?1 AND id = ?2";
	const json_t *diff = result->entry.diff;
	/* What later baselines rest on is the hub's own finding. The agent's goes with its diff. */
	auto_release(history_entry_release) struct history_entry entry = {};
	auto_free char *diff_text = json_dumps(diff, JSON_COMPACT | JSON_REAL_PRECISION(10));
	auto_free char *pooled = NULL;
	int64_t capture;
	int code = history_find_baseline(history, result->capture, &entry, error);
	const char *baseline = diff ? result->entry.baseline : entry.baseline;

	if (diff && !diff_text)
		return error_set(error, -ENOMEM, "out of memory");
	code = code ?: history_list_pool(history, result->capture, baseline, &pooled, error);
	code = code ?: history_insert(history, result->capture, &entry, &capture, error);
	return code
		       ?: control_run(history->db, sql,
				      TEXTS(tenant, id, NUMBER(capture), NUMBER(size_of(result->capture)),
					    baseline, text_at(diff, "verdict"), text_at(diff, "headline"),
					    diff_text, pooled),
				      error);
}

static int drop_oldest(struct history *history, const char *tenant, int64_t excess, struct error *error)
{
	static const char sql[] = "SELECT capture, capture_size FROM requests WHERE tenant = ?1 AND "
				  "capture IS NOT NULL ORDER BY capture";
	auto_json json_t *stored = NULL;
	int result = control_rows(history->db, sql, TEXTS(tenant), &stored, error);

	for (size_t i = 0; result == 0 && excess > 0 && i < json_array_size(stored); i++) {
		int64_t capture = number_at(json_array_get(stored, i), "capture");

		result = history_drop_unless_current(history, capture, error);
		if (result <= 0)
			continue;
		excess -= (int64_t)number_at(json_array_get(stored, i), "capture_size");
		result = control_run(history->db,
				     "UPDATE requests SET capture = NULL WHERE tenant = ?1 AND capture = ?2",
				     TEXTS(tenant, NUMBER(capture)), error);
	}
	return result;
}

static int keep_within_bound(struct history *history, const char *tenant, struct error *error)
{
	static const char sql[] =
		"SELECT sum(capture_size) - (SELECT storage_mib << 20 FROM tenants WHERE "
		"name = ?1) AS excess FROM requests WHERE tenant = ?1 AND capture IS NOT NULL";
	auto_json json_t *total = NULL;
	int result = control_row(history->db, sql, TEXTS(tenant), &total, error);
	int64_t excess = number_at(total, "excess");

	return excess > 0 ? drop_oldest(history, tenant, excess, error) : result;
}

static int store(sqlite3 *db, const struct caller *agent, const char *id, const struct result *result,
		 struct error *error)
{
	struct history history = history_within(db, agent->tenant);
	auto_json json_t *request = NULL;
	int code = find_own(db, agent, id, &request, error);

	if (code < 0 || json_is_true(json_object_get(request, "delivered")))
		return code;
	if (result->capture) {
		code = check_labels(request, result->capture, error);
		code = code ?: keep_capture(&history, agent->tenant, id, result, error);
		code = code ?: keep_within_bound(&history, agent->tenant, error);
	}
	code = code
		       ?: control_run(db, "UPDATE requests SET delivered = 1 WHERE tenant = ?1 AND id = ?2",
				      TEXTS(agent->tenant, id), error);
	return code ?: requests_finish(db, agent->tenant, id, result->status, result->reason.text, error);
}

int results_store(sqlite3 *db, const struct caller *agent, const char *id, const struct result *result,
		  struct error *error)
{
	int code = control_begin(db, error) ?: store(db, agent, id, result, error);

	return database_end_transaction(db, code, error);
}

int results_read_axis(sqlite3 *db, const char *tenant, const char *id, const char *axis, struct buffer *out,
		      struct error *error)
{
	static const char sql[] = "SELECT pprof FROM requests JOIN profiles USING (capture) "
				  "WHERE tenant = ?1 AND id = ?2 AND axis = ?3";
	auto_statement sqlite3_stmt *row = NULL;
	int result =
		database_prepare(db, sql, TEXTS(tenant, id, axis), &row, error) ?: database_step(row, error);

	if (result <= 0)
		return result ?: error_set(error, -ENOENT, "no such request has that axis stored");
	if (buffer_append(out, sqlite3_column_blob(row, 0), sqlite3_column_bytes(row, 0)) < 0)
		return error_set(error, -ENOMEM, "out of memory");
	return 0;
}

int results_forget_old(sqlite3 *db, struct error *error)
{
	return control_run(db,
			   "DELETE FROM requests WHERE capture IS NULL AND finished_at < unixepoch() - ?1",
			   TEXTS(NUMBER(REQUEST_LIFE_SEC)), error)
		       ?: control_run(db, "DELETE FROM audit WHERE at < unixepoch() - ?1",
				      TEXTS(NUMBER(AUDIT_LIFE_SEC)), error);
}
