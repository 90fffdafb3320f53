/* The routes that agents call; docs/tunnel.md gives their sequence. */
#include "witness/hub/agents.h"
#include "witness/hub/features.h"
#include "witness/hub/fleet.h"
#include "witness/hub/gate.h"
#include "witness/hub/results.h"
#include "witness/log.h"

#define AGENTS ALLOW(TOKEN_AGENT)

static int read_message(const struct call *call, enum tunnel_type type, struct tunnel_message *message,
			struct error *error)
{
	return tunnel_decode(call->body.items, call->body.count, TUNNEL_BIT(type), message, error);
}

static int post_enrollment(struct call *call, struct error *error)
{
	struct tunnel_message message;
	const struct tunnel_enrollment *enrollment = &message.enrollment;
	int result = read_message(call, TUNNEL_ENROLL, &message, error);
	auto_unlock sqlite3 *db = control_lock(call->hub->control);

	result = result ?: agents_enroll(db, &call->caller, enrollment, error);
	if (result < 0)
		return result;
	log_line("%s: %s has enrolled", enrollment->tenant, enrollment->instance);
	return call_reply_json(
		call, 200,
		json_pack("{ss ss}", "tenant", enrollment->tenant, "instance", enrollment->instance), error);
}

static int get_tunnel(struct call *call, struct error *error)
{
	struct upgraded *upgraded;
	int result = upgrade_call(call, &upgraded, error);

	if (result == 0)
		fleet_adopt(call->hub->fleet, upgraded);
	return result;
}

static int post_announcement(struct call *call, struct error *error)
{
	struct tunnel_message message;
	struct request_receipt receipt = {};
	int result = read_message(call, TUNNEL_ANNOUNCE, &message, error);
	auto_unlock sqlite3 *db = control_lock(call->hub->control);

	result = result ?: requests_announce(db, &call->caller, &message.order, &receipt, error);
	if (result == -EDQUOT)
		return call_reply_over_limit(call, receipt.retry_after_sec, error);
	return result ?: call_reply_json(call, 200, json_pack("{ss}", "request_id", message.order.id), error);
}

static int load_baseline(const struct call *call, struct baseline *baseline, struct error *error)
{
	auto_unlock sqlite3 *db = control_lock(call->hub->control);

	return results_load_baseline(db, &call->caller, call->parameters[0], call_query(call, "process"),
				     baseline, error);
}

static int get_baseline(struct call *call, struct error *error)
{
	auto_release(baseline_release) struct baseline baseline = {};
	auto_buffer struct buffer bundle = {};
	int result = load_baseline(call, &baseline, error);

	if (result == 0 && bundle_write_baseline(&baseline, &bundle) < 0)
		return error_set(error, -ENOMEM, "out of memory");
	return result ?: call_reply_buffer(call, 200, BUNDLE_CONTENT_TYPE, &bundle, error);
}

/* Its axes are unpacked with no warning of their size, so it never goes by a share. */
static int read_result(const struct call *call, struct gate_pass *pass, struct result *result,
		       struct error *error)
{
	gate_hold(pass, GATE_SHARED_MAX + 1);
	gate_begin_decoding(pass);

	int code = bundle_read_result(call->body.items, call->body.count, result, error);

	return gate_end_decoding(error) ?: code;
}

static int post_result(struct call *call, struct error *error)
{
	auto_release(gate_leave) struct gate_pass pass = {};
	auto_release(result_release) struct result result = {};
	int code = read_result(call, &pass, &result, error);
	auto_unlock sqlite3 *db = control_lock(call->hub->control);

	code = code ?: results_store(db, &call->caller, call->parameters[0], &result, error);
	return code ?: call_reply_json(call, 200, json_object(), error);
}

static const struct route routes[] = {
	{ "POST", TUNNEL_ENROLL_PATH, ALLOW(TOKEN_BOOTSTRAP), post_enrollment, TUNNEL_MESSAGE_MAX },
	{ "GET", TUNNEL_PATH, ALLOW_ANYONE, get_tunnel, .never_blocks = true },
	{ "POST", TUNNEL_REQUESTS_PATH, AGENTS, post_announcement, TUNNEL_MESSAGE_MAX },
	{ "GET", TUNNEL_REQUESTS_PATH "/{request}/baseline", AGENTS, get_baseline },
	{ "POST", TUNNEL_REQUESTS_PATH "/{request}/result", AGENTS, post_result, BUNDLE_RESULT_MAX,
	  .pool = POOL_UPLOADS },
	{},
};

const struct feature agent_api_feature = { routes };
