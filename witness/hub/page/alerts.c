/* Alerts on a function's share of a profile type. Each change of state goes to the tenant's webhook. */
#include <math.h>
#include <poll.h>

#include "witness/diff/fields.h"
#include "witness/hub/features.h"
#include "witness/hub/route.h"
#include "witness/hub/webhooks.h"
#include "witness/log.h"
#include "witness/series/query.h"
#include "witness/series/types.h"

#define EDITORS (ALLOW(TOKEN_MEMBER) | ALLOW(TOKEN_ADMIN))
#define BODY_SIZE_MAX (16 * KIB)
#define ALERTS_MAX 100
#define INTERVAL_SEC 60
#define WINDOW_SEC_DEFAULT 300
#define WINDOW_SEC_MIN 60
#define WINDOW_SEC_MAX 86400
/* It ends only under this part of its threshold, or a share that hovers there would fire again and again. */
#define RELEASE 0.9
#define COLUMNS                                                                                     \
	"id, function, type, selector, above_percent, window_sec, created_by, created_at, firing, " \
	"percent, problem, checked_at"

static int sum_of(struct series_store *store, const struct series_query *query, double *ret,
		  struct error *error)
{
	auto_release(series_timeline_free) struct series_timeline timeline = {};
	int result = series_timeline(store, query, (struct texts){}, 0, &timeline, error);

	if (result == 0)
		*ret = timeline.lines.count ? timeline.lines.items[0].sum : 0;
	return result;
}

/* -ENODATA when the window has no samples. */
static int measure(struct hub *hub, const char *tenant, const json_t *alert, double *ret_percent,
		   struct error *error)
{
	const char *selector = text_at(alert, "selector");
	int64_t now_ms = clock_ns(CLOCK_REALTIME) / NS_PER_MS;
	struct series_query query = { tenant,
				      { text_at(alert, "type") },
				      { &selector, 1 },
				      now_ms - 1000 * (int64_t)number_at(alert, "window_sec"),
				      now_ms };
	double whole = 0, part = 0;

	/* The part comes first, so that an upload between the two cannot raise the share. */
	query.function = text_at(alert, "function");

	int result = sum_of(hub->series, &query, &part, error);

	query.function = NULL;
	result = result ?: sum_of(hub->series, &query, &whole, error);
	if (result == 0 && whole <= 0)
		return error_set(error, -ENODATA, "no samples in its window");
	if (result == 0)
		*ret_percent = 100 * part / whole;
	return result;
}

static int announce(sqlite3 *db, const char *tenant, json_t *alert, struct error *error)
{
	bool is_firing = json_is_true(json_object_get(alert, "firing"));
	struct series_type type;
	struct error summary;
	int result = series_type_parse(text_at(alert, "type"), &type, error);

	if (result < 0)
		return result;
	error_format(&summary, "%.400s takes %.1f%% of %s in %.300s over %.0f minutes, %s %g%%",
		     text_at(alert, "function"), number_at(alert, "percent"), type.parts[TYPE_SAMPLE],
		     *text_at(alert, "selector") ? text_at(alert, "selector") : "all services",
		     ceil(number_at(alert, "window_sec") / 60), is_firing ? "above" : "back under",
		     number_at(alert, "above_percent"));
	return webhooks_queue(db, tenant, is_firing ? "alert.firing" : "alert.resolved", summary.text, alert,
			      error);
}

/* What could not be measured is not zero: the alert keeps its state, and says what is wrong. */
static int evaluate(struct hub *hub, const json_t *alert, struct error *error)
{
	static const char sql[] =
		"UPDATE alerts SET firing = ?2, percent = ?3, problem = ?4, checked_at = unixepoch(), "
		"due_at = unixepoch() + ?5 WHERE serial = ?1";
	const char *tenant = text_at(alert, "tenant"), *serial = NUMBER(number_at(alert, "serial"));
	bool was_firing = json_is_true(json_object_get(alert, "firing"));
	struct error problem, share;
	double percent = 0;
	bool is_measured = measure(hub, tenant, alert, &percent, &problem) == 0;
	bool is_firing = is_measured
				 ? percent > number_at(alert, "above_percent") * (was_firing ? RELEASE : 1)
				 : was_firing;
	auto_unlock sqlite3 *db = control_lock(hub->control);
	auto_json json_t *updated = NULL;
	int result = control_begin(db, error);

	error_format(&share, "%.3f", percent);
	result = result
			 ?: control_run(db, sql,
					TEXTS(serial, NUMBER(is_firing), is_measured ? share.text : NULL,
					      is_measured ? NULL : problem.text, NUMBER(INTERVAL_SEC)),
					error);
	result = result
			 ?: control_row(db, "SELECT " COLUMNS " FROM alerts WHERE serial = ?1", TEXTS(serial),
					&updated, error);
	if (result == 0 && updated && is_firing != was_firing)
		result = announce(db, tenant, updated, error);
	return database_end_transaction(db, result, error);
}

static int list_due(struct hub *hub, json_t **ret, struct error *error)
{
	auto_unlock sqlite3 *db = control_lock(hub->control);

	return control_rows(db, "SELECT * FROM alerts WHERE due_at <= unixepoch() ORDER BY due_at", NULL, ret,
			    error);
}

static bool is_stopping(const struct hub *hub)
{
	return poll(&(struct pollfd){ hub->stop_fd, POLLIN }, 1, 0) > 0;
}

static void tick(struct hub *hub)
{
	auto_json json_t *due = NULL;
	struct error error;
	int result = list_due(hub, &due, &error);

	for (size_t i = 0; result == 0 && i < json_array_size(due) && !is_stopping(hub); i++)
		result = evaluate(hub, json_array_get(due, i), &error);
	if (result < 0)
		log_line("cannot check alerts: %s", error.text);
}

static int get_alerts(struct call *call, struct error *error)
{
	auto_unlock sqlite3 *db = control_lock(call->hub->control);
	auto_json json_t *webhook = NULL;
	bool has_webhook = webhooks_get(db, call->caller.tenant, &webhook, error) == 0;
	json_t *alerts;

	return control_rows(db, "SELECT " COLUMNS " FROM alerts WHERE tenant = ?1 ORDER BY serial",
			    TEXTS(call->caller.tenant), &alerts, error)
		       ?: call_reply_json(call, 200,
					  json_pack("{so sb}", "alerts", alerts, "has_webhook", has_webhook),
					  error);
}

static int check_alert(struct call *call, json_t *alert, struct error *error)
{
	uint32_t window_sec = WINDOW_SEC_DEFAULT;
	double percent = -1;
	const char *text;
	int result = call_required_text(alert, "function", &text, error);

	result = result ?: call_required_text(alert, "type", &text, error);
	result = result ?: series_type_parse(text, &(struct series_type){}, error);
	result = result ?: json_text_string(alert, "selector", &text, error);
	result = result ?: json_text_number(alert, "above_percent", 0.01, 99.99, &percent, error);
	result = result
			 ?: json_text_whole(alert, "window_sec", WINDOW_SEC_MIN, WINDOW_SEC_MAX, &window_sec,
					    error);
	if (result == 0 && percent < 0)
		return error_set(error, -EINVAL, "\"above_percent\" is required");
	if (result == 0 && json_object_set_new(alert, "window_sec", json_integer(window_sec)) < 0)
		return profile_explain(-ENOMEM, error);
	/* A selector is checked by using it. */
	result = result ?: measure(call->hub, call->caller.tenant, alert, &percent, error);
	return result == -ENODATA ? 0 : result;
}

static int record(sqlite3 *db, const struct call *call, const char *action, const json_t *alert,
		  struct error *error)
{
	struct error detail;

	error_format(&detail, "%.400s above %g%% in %.400s (%s)", text_at(alert, "function"),
		     number_at(alert, "above_percent"), text_at(alert, "selector"), text_at(alert, "id"));
	return audit_record(db, actor_of(&call->caller), action, detail.text, error);
}

static int post_alert(struct call *call, struct error *error)
{
	static const char sql[] =
		"INSERT INTO alerts (tenant, created_by, function, type, selector, above_percent, window_sec) "
		"VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7)";
	auto_json json_t *body = NULL;
	auto_json json_t *alert = NULL;
	struct error above;
	int result = call_json_body(
			     call, TEXTS("function", "type", "selector", "above_percent", "window_sec", NULL),
			     &body, error)
			     ?: check_alert(call, body, error);

	if (result < 0)
		return result;
	error_format(&above, "%g", number_at(body, "above_percent"));

	auto_unlock sqlite3 *db = control_lock(call->hub->control);

	result = control_begin(db, error);
	result = result
			 ?: control_run(db, sql,
					TEXTS(call->caller.tenant, call->caller.name,
					      text_at(body, "function"), text_at(body, "type"),
					      text_at(body, "selector"), above.text,
					      NUMBER(number_at(body, "window_sec"))),
					error);
	result = result
			 ?: control_row(db,
					"SELECT " COLUMNS " FROM alerts WHERE serial = last_insert_rowid()",
					NULL, &alert, error);
	result = result ?: control_check_room(db, "alerts", call->caller.tenant, ALERTS_MAX, error);
	result = result ?: record(db, call, "alert.add", alert, error);
	return database_end_transaction(db, result, error)
		       ?: call_reply_json(call, 201, take_pointer(alert), error);
}

static int delete_alert(struct call *call, struct error *error)
{
	const char *const *texts = TEXTS(call->caller.tenant, call->parameters[0]);
	auto_unlock sqlite3 *db = control_lock(call->hub->control);
	auto_json json_t *alert = NULL;
	int result = control_begin(db, error);

	result = result
			 ?: control_row(db, "SELECT " COLUMNS " FROM alerts WHERE tenant = ?1 AND id = ?2",
					texts, &alert, error);
	if (result == 0 && !alert)
		result = error_set(error, -ENOENT, "there is no such alert");
	result = result ?: control_run(db, "DELETE FROM alerts WHERE tenant = ?1 AND id = ?2", texts, error);
	result = result ?: record(db, call, "alert.remove", alert, error);
	return database_end_transaction(db, result, error)
		       ?: call_reply_json(call, 200, json_object(), error);
}

static const struct route routes[] = {
	{ "GET", "/api/alerts", ALLOW_READERS, get_alerts },
	{ "POST", "/api/alerts", EDITORS, post_alert, BODY_SIZE_MAX, .pool = POOL_QUERIES },
	{ "DELETE", "/api/alerts/{alert}", EDITORS, delete_alert },
	{},
};

const struct feature alerts_feature = { routes, .tick = tick };
