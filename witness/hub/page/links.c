/* The URL patterns by which the page links to a line of source, or to a trace. */
#include "common/text.h"
#include "witness/hub/features.h"
#include "witness/hub/route.h"

#define BODY_SIZE_MAX (8 * KIB)
#define LINKS_MAX 1000

struct link_pattern {
	const char *kind, *service, *pattern, *root;
};

static int get_links(struct call *call, struct error *error)
{
	auto_unlock sqlite3 *db = control_lock(call->hub->control);
	json_t *links;

	return control_rows(db,
			    "SELECT kind, service, pattern, root FROM links WHERE tenant = ?1 ORDER BY 1, 2",
			    TEXTS(call->caller.tenant), &links, error)
		       ?: call_reply_json(call, 200, json_pack("{so}", "links", links), error);
}

static int check_link(const struct link_pattern *link, struct error *error)
{
	const char *pattern = link->pattern;
	bool is_source = equals(link->kind, "source");

	if (!is_source && !equals(link->kind, "trace"))
		return error_set(error, -EINVAL, "\"kind\" is source or trace");
	if (!*pattern)
		return 0;
	if (!starts_with(pattern, "https://") && !starts_with(pattern, "http://"))
		return error_set(error, -EINVAL, "the pattern must start with https:// or http://");
	if (!text_is_clean(pattern, strlen(pattern)))
		return error_set(error, -EINVAL, "the pattern must be printable text");
	if (is_source ? !strstr(pattern, "{file}")
		      : !strstr(pattern, "{trace}") && !strstr(pattern, "{span}"))
		return error_set(error, -EINVAL, "the pattern must hold %s",
				 is_source ? "{file}" : "{trace} or {span}");
	return 0;
}

static int store_link(sqlite3 *db, struct actor actor, const struct link_pattern *link, struct error *error)
{
	const char *const *texts = TEXTS(actor.tenant, link->kind, link->service, link->pattern, link->root);
	const char *sql = *link->pattern
				  ? "REPLACE INTO links VALUES (?1, ?2, ?3, ?4, ?5)"
				  : "DELETE FROM links WHERE tenant = ?1 AND kind = ?2 AND service = ?3";
	struct error detail;

	error_format(&detail, "%s links of %s: %s", link->kind,
		     *link->service ? link->service : "every service",
		     *link->pattern ? link->pattern : "none");
	return control_run(db, sql, texts, error) ?: control_check_room(db, "links", actor.tenant, LINKS_MAX, error)
		       ?: audit_record(db, actor, "link.set", detail.text, error);
}

static int put_link(struct call *call, struct error *error)
{
	auto_json json_t *body = NULL;
	struct link_pattern link = { "", "", "", "" };
	int result = call_json_body(call, TEXTS("kind", "service", "pattern", "root", NULL), &body, error);

	result = result ?: call_required_text(body, "kind", &link.kind, error);
	result = result ?: json_text_string(body, "service", &link.service, error);
	result = result ?: json_text_string(body, "pattern", &link.pattern, error);
	result = result ?: json_text_string(body, "root", &link.root, error);
	result = result ?: check_link(&link, error);
	if (result < 0)
		return result;

	auto_unlock sqlite3 *db = control_lock(call->hub->control);

	result = control_begin(db, error) ?: store_link(db, actor_of(&call->caller), &link, error);
	return database_end_transaction(db, result, error) ?: get_links(call, error);
}

static const struct route routes[] = {
	{ "GET", "/api/links", ALLOW_READERS, get_links },
	{ "PUT", "/api/settings/links", ALLOW(TOKEN_ADMIN), put_link, BODY_SIZE_MAX },
	{},
};

const struct feature links_feature = { routes };
