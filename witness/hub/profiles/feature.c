/* The profile store within the hub: its routes, with the few that are our own. */
#include "common/json_text.h"
#include "common/pprof.h"
#include "witness/hub/features.h"
#include "witness/hub/profiles/intake.h"
#include "witness/hub/profiles/routes.h"
#include "witness/hub/profiles/selection.h"
#include "witness/hub/profiles/settings.h"
#include "witness/series/query.h"
#include "witness/series/store.h"

#define SENDERS (ALLOW(TOKEN_INGEST) | ALLOW(TOKEN_ADMIN))
#define QUERY_SIZE_MAX (256 * KIB)
#define SETTING_SIZE_MAX (8 * KIB)
#define UPLOADS_PAGE 100
#define UPLOADS_PAGE_MAX 10000

/* Clients add these paths to whatever URL they are given, so they are served with and without the prefix. */
#define BOTH(method, path, ...)                        \
	{ method, path, __VA_ARGS__ },                 \
	{                                              \
		method, "/pyroscope" path, __VA_ARGS__ \
	}

static int get_validity(struct call *call, struct error *error)
{
	return call_reply_json(call, 200, json_pack("{sb ss}", "valid", true, "keyType", "Server"), error);
}

static int get_uploads(struct call *call, struct error *error)
{
	auto_selection struct selection selection = {};
	int64_t limit = UPLOADS_PAGE;
	json_t *uploads;
	int result = selection_read(&selection, call, "", error);

	result = result ?: call_query_integer(call, "limit", 1, UPLOADS_PAGE_MAX, &limit, error);
	result = result ?: series_uploads(call->hub->series, &selection.query, limit, &uploads, error);
	return result ?: call_reply_json(call, 200, json_pack("{so}", "uploads", uploads), error);
}

static int get_upload(struct call *call, struct error *error)
{
	auto_profile struct profile *profile = NULL;
	auto_buffer struct buffer pprof = {};
	int result =
		series_fetch(call->hub->series, call->caller.tenant, call->parameters[0], &profile, error);

	if (result == 0 && pprof_encode(profile, &pprof) < 0)
		return profile_explain(-ENOMEM, error);
	return result ?: call_reply_buffer(call, 200, "application/octet-stream", &pprof, error);
}

static int get_settings(struct call *call, struct error *error)
{
	auto_sql struct sql sql = {};
	json_t *settings;

	return sql_open(&sql, call->hub->data_dir, error) ?: settings_describe(&sql, call->caller.tenant, &settings) ?:
							     call_reply_json(call, 200, settings, error);
}

static int set_retention(struct call *call, const char *service, int64_t seconds, struct error *error)
{
	auto_sql struct sql sql = {};
	int result = sql_open(&sql, call->hub->data_dir, error);
	auto_unlock sqlite3 *db = control_lock(call->hub->control);

	return result ?: profiles_set_retention(db, &sql, actor_of(&call->caller), service, seconds);
}

static int put_retention(struct call *call, struct error *error)
{
	auto_json json_t *body = NULL;
	const char *service = NULL;
	uint32_t seconds = UINT32_MAX;
	int result = call_json_body(call, TEXTS("service", "retention_sec", NULL), &body, error);

	result = result ?: json_text_string(body, "service", &service, error);
	result = result ?: json_text_whole(body, "retention_sec", 0, RETENTION_SEC_MAX, &seconds, error);
	if (result == 0 && seconds == UINT32_MAX)
		return error_set(error, -EINVAL, "give \"retention_sec\", which is 0 for the default");
	return result ?: set_retention(call, service, seconds, error) ?: get_settings(call, error);
}

static int start(struct hub *hub, struct error *error)
{
	return series_store_open(hub->data_dir, &hub->series, error);
}

static void write_metrics(struct hub *hub, FILE *out)
{
	struct series_counts counts = series_store_counts(hub->series);

	hub_write_metric(out, "witness_hub_profile_uploads_total", "Profiles accepted, retries included.",
			 (double)counts.uploads);
	hub_write_metric(out, "witness_hub_profile_commits_total", "Commits that they have shared.",
			 (double)counts.commits);
}

static void stop(struct hub *hub)
{
	series_store_close(take_pointer(hub->series));
}

static const struct route routes[] = {
	BOTH("POST", "/ingest", SENDERS, ingest_post, INTAKE_BODY_MAX, .pool = POOL_UPLOADS),
	BOTH("POST", "/push.v1.PusherService/Push", SENDERS, push_post, INTAKE_BODY_MAX,
	     .pool = POOL_UPLOADS),
	BOTH("POST", "/v1development/profiles", SENDERS, otlp_post, INTAKE_BODY_MAX, .pool = POOL_UPLOADS),
	{ "POST", "/otlp/v1development/profiles", SENDERS, otlp_post, INTAKE_BODY_MAX, .pool = POOL_UPLOADS },
	{ "GET", "/otlp/v1/validate", SENDERS, get_validity, .never_blocks = true },
	BOTH("POST", "/querier.v1.QuerierService/{method}", ALLOW_READERS, querier_post, QUERY_SIZE_MAX,
	     .pool = POOL_QUERIES),
	{ "GET", "/api/profiles/uploads", ALLOW_READERS, get_uploads, .pool = POOL_QUERIES },
	{ "GET", "/api/profiles/uploads/{upload}", ALLOW_READERS, get_upload, .pool = POOL_QUERIES },
	{ "GET", "/api/settings/profiles", ALLOW(TOKEN_ADMIN), get_settings },
	{ "PUT", "/api/settings/profiles", ALLOW(TOKEN_ADMIN), put_retention, SETTING_SIZE_MAX },
	{},
};

const struct feature profiles_feature = { routes, start, NULL, write_metrics, stop };
