#include "witness/hub/admission.h"

#include <sodium.h>

#include "witness/hub/page/sign_in.h"
#include "witness/hub/sessions.h"

#define BLANKS " \t"
#define CREDENTIALS_SIZE 1024

#define for_each_route(route)                                                          \
	for (const struct feature *const *feature = hub_features; *feature; feature++) \
		for (const struct route *route = (*feature)->routes; route && route->path; route++)

static bool path_matches(const char *pattern, char *path, char *parameters[ROUTE_PARAMETERS_MAX])
{
	for (size_t count = 0; *pattern;) {
		if (*pattern != '{') {
			if (*pattern++ != *path++)
				return false;
			continue;
		}
		if (!*path || *path == '/')
			return false;
		parameters[count++] = path;
		pattern = strchrnul(pattern, '/');
		path = strchrnul(path, '/');
	}
	return !*path;
}

int admission_find_route(struct call *call, const char *method, char *path, struct error *error)
{
	struct error others = { "" };

	for_each_route(route) {
		char *parameters[ROUTE_PARAMETERS_MAX] = {};

		if (!path_matches(route->path, path, parameters))
			continue;
		if (!equals(route->method, equals(method, "HEAD") ? "GET" : method)) {
			error_format(&others, "%s%s%s", others.text, *others.text ? ", " : "", route->method);
			continue;
		}
		for (size_t i = 0; i < ROUTE_PARAMETERS_MAX && parameters[i]; i++) {
			*strchrnul(parameters[i], '/') = '\0';
			call->parameters[i] = parameters[i];
		}
		call->route = route;
		return 0;
	}
	if (*others.text)
		return error_set(error, -EOPNOTSUPP, "this route takes %s", others.text);
	return error_set(error, -ENOENT, "there is no such route");
}

static const char *after_scheme(const char *header, const char *scheme)
{
	return header && strncasecmp(header, scheme, strlen(scheme)) == 0 ? header + strlen(scheme) : NULL;
}

static const char *password_of(const char *encoded, char credentials[CREDENTIALS_SIZE])
{
	size_t size;

	if (!encoded ||
	    sodium_base642bin((uint8_t *)credentials, CREDENTIALS_SIZE - 1, encoded, strlen(encoded), BLANKS,
			      &size, NULL, sodium_base64_VARIANT_ORIGINAL) < 0)
		return NULL;
	credentials[size] = '\0';
	return strchr(credentials, ':') ? strchr(credentials, ':') + 1 : NULL;
}

/* Our own headers come first, since a proxy in front may want Authorization for itself. */
static void find_token(const struct call *call, char token[TOKEN_SIZE])
{
	const char *authorization = call_header(call, "Authorization");
	char credentials[CREDENTIALS_SIZE];
	const char *const places[] = {
		call_header(call, "x-witness-token"),
		call_header(call, "x-status200-token"),
		after_scheme(authorization, "Bearer "),
		password_of(after_scheme(authorization, "Basic "), credentials),
		call->route->takes_query_token ? call_query(call, "token") : NULL,
	};

	*token = '\0';
	for (size_t i = 0; i < ARRAY_SIZE(places) && !*token; i++) {
		const char *start = places[i] ? places[i] + strspn(places[i], BLANKS) : "";

		snprintf(token, TOKEN_SIZE, "%.*s", (int)strcspn(start, BLANKS "\r\n"), start);
	}
}

static void name_kinds(const struct route *route, const char *separator, struct error *kinds)
{
	*kinds->text = '\0';
	for (size_t kind = 0; kind < TOKEN_KIND_COUNT; kind++)
		if (route->allowed & ALLOW(kind))
			error_format(kinds, "%s%s%s", kinds->text, *kinds->text ? separator : "",
				     token_kinds[kind].name);
}

static int refuse_kind(const struct call *call, struct error *error)
{
	struct error kinds;

	name_kinds(call->route, " or ", &kinds);
	return error_set(error, -EPERM, "this route takes a token of the kind %s, not %s", kinds.text,
			 token_kinds[call->caller.kind].name);
}

static int identify(struct call *call, sqlite3_stmt *lookup, struct error *error)
{
	const char *cookie = sign_in_cookie(call);
	char token[TOKEN_SIZE];

	if (cookie)
		return sign_in_check_site(call, error)
			       ?: tokens_look_up_sign_in(lookup, cookie, &call->caller, error);
	find_token(call, token);
	if (!*token)
		return error_set(error, -EKEYREJECTED,
				 "a token is needed; send it as 'Authorization: Bearer TOKEN'");
	return starts_with(token, token_kinds[TOKEN_AGENT].prefix)
		       ? sessions_look_up(call->hub->sessions, token, &call->caller, error)
		       : tokens_look_up(lookup, token, &call->caller, error);
}

int admission_check_token(struct call *call, sqlite3_stmt *lookup, struct error *error)
{
	if (call->route->allowed == ALLOW_ANYONE)
		return 0;

	int result = identify(call, lookup, error);

	if (result < 0)
		return result;
	return call->route->allowed & ALLOW(call->caller.kind) ? 0 : refuse_kind(call, error);
}

json_t *admission_list_routes(void)
{
	auto_json json_t *routes = json_array();

	for_each_route(route) {
		struct error kinds;

		name_kinds(route, ",", &kinds);
		if (json_array_append_new(routes, json_pack("{ss ss ss}", "method", route->method, "path",
							    route->path, "tokens", kinds.text)) < 0)
			return NULL;
	}
	return take_pointer(routes);
}
