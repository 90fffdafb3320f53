/* The page's own files. They hold no data, so they need no token. */
#include "witness/hub/features.h"
#include "witness/hub/route.h"
#include "witness/web/assets.h"

#define POLICY                                                                                              \
	"default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src 'self'; "     \
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; " \
	"trusted-types 'none'"

static const char *content_type_of(const char *name)
{
	if (ends_with(name, ".js"))
		return "text/javascript; charset=utf-8";
	if (ends_with(name, ".css"))
		return "text/css; charset=utf-8";
	return ends_with(name, ".svg") ? "image/svg+xml" : "text/html; charset=utf-8";
}

static int reply_file(struct call *call, const char *folder, const char *file, struct error *error)
{
	char name[NAME_MAX], hash[TOKEN_HASH_SIZE], tag[TOKEN_HASH_SIZE + 2];

	snprintf(name, sizeof(name), "%s%s", folder, file);

	const char *text = assets_find(name);

	if (!text)
		return error_set(error, -ENOENT, "there is no such file");
	token_hash(text, hash);
	snprintf(tag, sizeof(tag), "\"%s\"", hash);

	bool is_cached = equals(call_header(call, "If-None-Match") ?: "", tag);
	int result =
		call_reply(call, is_cached ? 304 : 200, content_type_of(name), text, strlen(text), error);

	/* The browser asks each time, so an upgraded hub never meets the page of the old one. */
	call_add_header(call, "Cache-Control", "no-cache");
	call_add_header(call, "ETag", tag);
	call_add_header(call, "Content-Security-Policy", POLICY);
	call_add_header(call, "Cross-Origin-Opener-Policy", "same-origin");
	call_add_header(call, "Referrer-Policy", "no-referrer");
	return result;
}

static int get_index(struct call *call, struct error *error)
{
	return reply_file(call, "hub/", "index.html", error);
}

static int get_shared_file(struct call *call, struct error *error)
{
	return reply_file(call, "", call->parameters[0], error);
}

static int get_hub_file(struct call *call, struct error *error)
{
	return reply_file(call, "hub/", call->parameters[0], error);
}

static const struct route routes[] = {
	{ "GET", "/", ALLOW_ANYONE, get_index, .never_blocks = true },
	{ "GET", "/web/{file}", ALLOW_ANYONE, get_shared_file, .never_blocks = true },
	{ "GET", "/web/hub/{file}", ALLOW_ANYONE, get_hub_file, .never_blocks = true },
	{},
};

const struct feature files_feature = { routes };
