/* The routes by which a tenant's admins look after it. */
#include "common/json_text.h"
#include "witness/hub/agents.h"
#include "witness/hub/features.h"
#include "witness/hub/fleet.h"
#include "witness/hub/route.h"
#include "witness/hub/tenants.h"
#include "witness/hub/webhooks.h"

#define ADMINS ALLOW(TOKEN_ADMIN)
#define BODY_SIZE_MAX (8 * KIB)
#define AUDIT_PAGE 100
#define AUDIT_PAGE_MAX 1000

static int reply_done(struct call *call, struct error *error)
{
	return call_reply_json(call, 200, json_object(), error);
}

static int get_identity(struct call *call, struct error *error)
{
	auto_unlock sqlite3 *db = control_lock(call->hub->control);
	const struct caller *caller = &call->caller;
	json_t *tenant;

	return tenants_get(db, caller->tenant, &tenant, error)
		       ?: call_reply_json(call, 200,
					  json_pack("{ss ss so}", "name", caller->name, "kind",
						    token_kinds[caller->kind].name, "tenant", tenant),
					  error);
}

static int put_profiler(struct call *call, struct error *error)
{
	auto_json json_t *body = NULL;
	bool is_enabled = false;
	int result = call_json_body(call, TEXTS("enabled", NULL), &body, error);

	if (result == 0 && !json_object_get(body, "enabled"))
		return error_set(error, -EINVAL, "\"enabled\" is required");

	auto_unlock sqlite3 *db = control_lock(call->hub->control);

	result = result ?: json_text_bool(body, "enabled", &is_enabled, error);
	result = result ?: tenants_enable(db, actor_of(&call->caller), is_enabled, error);
	fleet_wake(call->hub->fleet);
	return result ?: call_reply_json(call, 200, take_pointer(body), error);
}

static int get_tokens(struct call *call, struct error *error)
{
	auto_unlock sqlite3 *db = control_lock(call->hub->control);
	json_t *tokens;

	return tokens_list(db, call->caller.tenant, &tokens, error)
		       ?: call_reply_json(call, 200, json_pack("{so}", "tokens", tokens), error);
}

static int post_token(struct call *call, struct error *error)
{
	auto_json json_t *body = NULL;
	struct token_order order = {};
	json_t *token;
	int result =
		call_json_body(call, TEXTS("kind", "name", "expires_in_sec", "max_uses", NULL), &body, error);

	result = result ?: call_required_text(body, "kind", &order.kind, error);
	result = result ?: call_required_text(body, "name", &order.name, error);
	result = result
			 ?: json_text_whole(body, "expires_in_sec", 1, TOKEN_LIFE_SEC_MAX, &order.life_sec,
					    error);
	result = result ?: json_text_whole(body, "max_uses", 1, TOKEN_USES_MAX, &order.max_uses, error);

	auto_unlock sqlite3 *db = control_lock(call->hub->control);

	result = result ?: tokens_add(db, actor_of(&call->caller), &order, &token, error);
	return result ?: call_reply_json(call, 201, token, error);
}

static int delete_token(struct call *call, struct error *error)
{
	auto_unlock sqlite3 *db = control_lock(call->hub->control);

	return tokens_revoke(db, actor_of(&call->caller), call->parameters[0], error)
		       ?: reply_done(call, error);
}

static int get_agents(struct call *call, struct error *error)
{
	auto_unlock sqlite3 *db = control_lock(call->hub->control);
	json_t *agents;

	return agents_list(db, call->caller.tenant, &agents, error)
		       ?: call_reply_json(call, 200, json_pack("{so}", "agents", agents), error);
}

static int delete_agent(struct call *call, struct error *error)
{
	auto_unlock sqlite3 *db = control_lock(call->hub->control);
	int result = agents_revoke(db, actor_of(&call->caller), call->parameters[0], error);

	fleet_wake(call->hub->fleet);
	return result ?: reply_done(call, error);
}

static int get_audit(struct call *call, struct error *error)
{
	auto_unlock sqlite3 *db = control_lock(call->hub->control);
	int64_t before = INT64_MAX, limit = AUDIT_PAGE;
	json_t *entries;
	int result = call_query_integer(call, "before", 1, INT64_MAX, &before, error);

	result = result ?: call_query_integer(call, "limit", 1, AUDIT_PAGE_MAX, &limit, error);
	result = result ?: audit_list(db, call->caller.tenant, before, limit, &entries, error);
	return result ?: call_reply_json(call, 200, json_pack("{so}", "entries", entries), error);
}

static int get_webhook(struct call *call, struct error *error)
{
	auto_unlock sqlite3 *db = control_lock(call->hub->control);
	json_t *webhook;

	return webhooks_get(db, call->caller.tenant, &webhook, error)
		       ?: call_reply_json(call, 200, webhook, error);
}

static int put_webhook(struct call *call, struct error *error)
{
	auto_json json_t *body = NULL;
	const char *url;
	json_t *webhook;
	int result = call_json_body(call, TEXTS("url", NULL), &body, error);
	auto_unlock sqlite3 *db = control_lock(call->hub->control);

	result = result ?: call_required_text(body, "url", &url, error);
	result = result ?: webhooks_set(db, actor_of(&call->caller), url, &webhook, error);
	return result ?: call_reply_json(call, 200, webhook, error);
}

static int delete_webhook(struct call *call, struct error *error)
{
	auto_unlock sqlite3 *db = control_lock(call->hub->control);

	return webhooks_remove(db, actor_of(&call->caller), error) ?: reply_done(call, error);
}

static const struct route routes[] = {
	{ "GET", "/api/whoami", ALLOW_READERS, get_identity },
	{ "PUT", "/api/settings/profiler", ADMINS, put_profiler, BODY_SIZE_MAX },
	{ "GET", "/api/settings/tokens", ADMINS, get_tokens },
	{ "POST", "/api/settings/tokens", ADMINS, post_token, BODY_SIZE_MAX },
	{ "DELETE", "/api/settings/tokens/{token}", ADMINS, delete_token },
	{ "GET", "/api/settings/agents", ADMINS, get_agents },
	{ "DELETE", "/api/settings/agents/{agent}", ADMINS, delete_agent },
	{ "GET", "/api/settings/audit", ADMINS, get_audit },
	{ "GET", "/api/settings/webhook", ADMINS, get_webhook },
	{ "PUT", "/api/settings/webhook", ADMINS, put_webhook, BODY_SIZE_MAX },
	{ "DELETE", "/api/settings/webhook", ADMINS, delete_webhook },
	{},
};

const struct feature settings_api_feature = { routes };
