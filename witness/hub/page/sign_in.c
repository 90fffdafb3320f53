#include "witness/hub/page/sign_in.h"

#include <microhttpd.h>
#include <sodium.h>

#include "witness/hub/features.h"

#define COOKIE "witness_session"
#define SECRET_BYTES 24
#define LIFE_SEC (7 * 86400)
#define SESSIONS_PER_TOKEN 1000

const char *sign_in_cookie(const struct call *call)
{
	if (call_header(call, "x-witness-token"))
		return NULL;
	return MHD_lookup_connection_value(call->connection, MHD_COOKIE_KIND, COOKIE);
}

/*
 * SameSite does not keep out another port or a sibling domain. Those cannot add a header without asking
 * first, and the hub allows nothing when asked. Browsers send Sec-Fetch-Site only over TLS and on loopback.
 */
int sign_in_check_site(const struct call *call, struct error *error)
{
	const char *site = call_header(call, "Sec-Fetch-Site") ?: "none";
	bool is_foreign = !equals(site, "none") && !equals(site, "same-origin");

	if (is_foreign || (!equals(call->route->method, "GET") && !call_header(call, "x-witness-page")))
		return error_set(error, -EPERM, "a session works only from the hub's own page");
	return 0;
}

/* Behind a proxy, only the browser knows. */
static bool is_over_tls(const struct call *call)
{
	const union MHD_ConnectionInfo *tls =
		MHD_get_connection_info(call->connection, MHD_CONNECTION_INFO_GNUTLS_SESSION);

	return (tls && tls->tls_session) || starts_with(call_header(call, "Origin") ?: "", "https://");
}

/* With no Path, it goes only to the folder of this route, under whatever prefix a proxy gives that. */
static int reply_cookie(struct call *call, const char *secret, int life_sec, struct error *error)
{
	char cookie[256];
	int result = call_reply_json(call, 200, json_object(), error);

	snprintf(cookie, sizeof(cookie), COOKIE "=%s; Max-Age=%d; HttpOnly; SameSite=Strict%s", secret,
		 life_sec, is_over_tls(call) ? "; Secure" : "");
	call_add_header(call, MHD_HTTP_HEADER_SET_COOKIE, cookie);
	return result;
}

static int post_session(struct call *call, struct error *error)
{
	static const char forget[] =
		"DELETE FROM sign_ins WHERE ends_at <= unixepoch() OR rowid IN (SELECT rowid FROM sign_ins "
		"WHERE token = ?1 ORDER BY rowid DESC LIMIT -1 OFFSET ?2)";
	char secret[2 * SECRET_BYTES + 1], hash[TOKEN_HASH_SIZE];
	uint8_t bytes[SECRET_BYTES];

	/* Or a stolen cookie could be renewed for ever. */
	if (sign_in_cookie(call))
		return error_set(error, -EPERM, "signing in takes a token, in x-witness-token");
	randombytes_buf(bytes, sizeof(bytes));
	token_hash(sodium_bin2hex(secret, sizeof(secret), bytes, sizeof(bytes)), hash);

	auto_unlock sqlite3 *db = control_lock(call->hub->control);
	int result = control_begin(db, error);

	result = result
			 ?: control_run(db, "INSERT INTO sign_ins VALUES (?1, ?2, unixepoch() + ?3)",
					TEXTS(hash, NUMBER(call->caller.serial), NUMBER(LIFE_SEC)), error);
	result =
		result
			?: control_run(db, forget,
				       TEXTS(NUMBER(call->caller.serial), NUMBER(SESSIONS_PER_TOKEN)), error);
	return database_end_transaction(db, result, error) ?: reply_cookie(call, secret, LIFE_SEC, error);
}

static int delete_session(struct call *call, struct error *error)
{
	auto_unlock sqlite3 *db = control_lock(call->hub->control);
	char hash[TOKEN_HASH_SIZE];

	token_hash(sign_in_cookie(call) ?: "", hash);
	return control_run(db, "DELETE FROM sign_ins WHERE hash = ?1", TEXTS(hash), error)
		       ?: reply_cookie(call, "", 0, error);
}

static const struct route routes[] = {
	{ "POST", "/api/session", ALLOW_READERS, post_session },
	{ "DELETE", "/api/session", ALLOW_READERS, delete_session },
	{},
};

const struct feature sign_in_feature = { routes };
