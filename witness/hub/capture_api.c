/* The routes by which a pipeline or a person asks for a capture and reads the outcome. */
#include "common/json_text.h"
#include "common/text.h"
#include "witness/hub/features.h"
#include "witness/hub/fleet.h"
#include "witness/hub/results.h"
#include "witness/hub/route.h"
#include "witness/log.h"

#define ASKERS (ALLOW(TOKEN_CAPTURE) | ALLOW(TOKEN_MEMBER) | ALLOW(TOKEN_ADMIN))
#define BODY_SIZE_MAX (16 * KIB)
#define DEFAULT_DURATION_SEC 60
#define DEFAULT_WARMUP_SEC 5
#define PAGE 100
#define PAGE_MAX 1000
#define FORGETTING_TICKS 3600

/* With a space at an end it would start a series of its own, and nobody would see why. */
static int read_label(const json_t *body, const char *name, bool is_required, char label[TUNNEL_NAME_SIZE],
		      struct error *error)
{
	const char *text = "";
	int result = (is_required ? call_required_text : json_text_string)(body, name, &text, error);

	if (result < 0)
		return result;
	if (strlen(text) >= TUNNEL_NAME_SIZE || !text_is_clean(text, strlen(text)))
		return error_set(error, -EINVAL, "\"%s\" must be printable text of at most %d bytes", name,
				 TUNNEL_NAME_SIZE - 1);
	if (*text == ' ' || ends_with(text, " "))
		return error_set(error, -EINVAL, "\"%s\" starts or ends with a space", name);
	snprintf(label, TUNNEL_NAME_SIZE, "%s", text);
	return 0;
}

static int read_seconds(const json_t *body, const char *name, const char *alias, uint32_t lowest,
			uint32_t highest, uint32_t *seconds, struct error *error)
{
	int result = json_text_whole(body, name, lowest, highest, seconds, error);
	uint32_t first = *seconds;

	result = result ?: json_text_whole(body, alias, lowest, highest, seconds, error);
	if (json_object_get(body, name) && *seconds != first)
		return error_set(error, -EINVAL, "\"%s\" and \"%s\" differ; give one of them", name, alias);
	return result;
}

static int read_order(const struct call *call, struct tunnel_order *order, struct error *error)
{
	static const char *const fields[] = { "workload",   "version",	    "env",
					      "kind",	    "duration_sec", "durationSec",
					      "warmup_sec", "warmupSec",    NULL };
	auto_json json_t *body = NULL;
	int result = call_json_body(call, fields, &body, error);

	result = result ?: read_label(body, "workload", true, order->workload, error);
	result = result ?: read_label(body, "version", true, order->version, error);
	result = result ?: read_label(body, "env", false, order->env, error);
	result = result
			 ?: json_text_choice(body, "kind", TEXTS("head", "replicate"), 2,
					     &order->is_replicate, error);
	result = result
			 ?: read_seconds(body, "duration_sec", "durationSec", TUNNEL_DURATION_SEC_MIN,
					 TUNNEL_DURATION_SEC_MAX, &order->duration_sec, error);
	return result
		       ?: read_seconds(body, "warmup_sec", "warmupSec", 0, TUNNEL_WARMUP_SEC_MAX,
				       &order->warmup_sec, error);
}

static int post_request(struct call *call, struct error *error)
{
	struct tunnel_order order = { .duration_sec = DEFAULT_DURATION_SEC,
				      .warmup_sec = DEFAULT_WARMUP_SEC };
	struct request_receipt receipt = {};
	int result = read_order(call, &order, error);

	if (result < 0)
		return result;

	auto_unlock sqlite3 *db = control_lock(call->hub->control);

	result = requests_add(db, actor_of(&call->caller), &order, &receipt, error);
	if (result == -EDQUOT)
		return call_reply_over_limit(call, receipt.retry_after_sec, error);
	if (result < 0)
		return result;
	fleet_wake(call->hub->fleet);
	return call_reply_json(call, 202,
			       json_pack("{ss ss sb}", "request_id", order.id, "status", "queued", "deduped",
					 receipt.is_duplicate),
			       error);
}

static int get_requests(struct call *call, struct error *error)
{
	struct request_filter filter = { call_query(call, "workload"), call_query(call, "env"),
					 call_query(call, "status"), call_query(call, "before"), PAGE };
	auto_unlock sqlite3 *db = control_lock(call->hub->control);
	json_t *requests;
	int result = call_query_integer(call, "limit", 1, PAGE_MAX, &filter.limit, error);

	result = result ?: requests_list(db, call->caller.tenant, &filter, &requests, error);
	return result ?: call_reply_json(call, 200, json_pack("{so}", "requests", requests), error);
}

static int get_request(struct call *call, struct error *error)
{
	auto_unlock sqlite3 *db = control_lock(call->hub->control);
	json_t *request;

	return requests_get(db, call->caller.tenant, call->parameters[0], &request, error)
		       ?: call_reply_json(call, 200, request, error);
}

static int get_axis(struct call *call, struct error *error)
{
	auto_unlock sqlite3 *db = control_lock(call->hub->control);
	auto_buffer struct buffer pprof = {};

	return results_read_axis(db, call->caller.tenant, call->parameters[0], call->parameters[1], &pprof,
				 error)
		       ?: call_reply_buffer(call, 200, "application/octet-stream", &pprof, error);
}

static void tick(struct hub *hub)
{
	static unsigned int count;
	struct error error;

	if (count++ % FORGETTING_TICKS)
		return;

	auto_unlock sqlite3 *db = control_lock(hub->control);

	if (results_forget_old(db, &error) < 0)
		log_line("cannot drop old requests: %s", error.text);
}

static void write_metrics(struct hub *hub __attribute__((unused)), FILE *out)
{
	for (size_t status = 0; status < OUTCOME_COUNT; status++) {
		char name[64];

		snprintf(name, sizeof(name), "witness_hub_requests_%s_total", outcome_names[status]);
		hub_write_metric(out, name, "Requests that have ended so.", requests_outcome_count(status));
	}
}

static const struct route routes[] = {
	{ "POST", "/api/profiling/captures", ASKERS, post_request, BODY_SIZE_MAX, .takes_query_token = true },
	{ "GET", "/api/profiling/captures", ALLOW_READERS, get_requests },
	{ "GET", "/api/profiling/captures/{request}", ALLOW_READERS, get_request },
	{ "GET", "/api/profiling/captures/{request}/axes/{axis}", ALLOW_READERS, get_axis },
	{},
};

const struct feature capture_api_feature = { routes, .tick = tick, .write_metrics = write_metrics };
