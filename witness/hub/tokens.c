#include "witness/hub/tokens.h"

#include <sodium.h>
#include <stdio.h>

#include "common/text.h"
#include "witness/diff/fields.h"

#define SECRET_BYTES 24
#define BOOTSTRAP_LIFE_SEC 86400
#define SELECT_TOKENS                                                                                           \
	"SELECT id, name, kind, CASE WHEN revoked_at THEN 'revoked' WHEN expires_at <= unixepoch() THEN "       \
	"'expired' WHEN uses >= max_uses THEN 'spent' ELSE 'live' END AS state, created_at, expires_at, uses, " \
	"max_uses, revoked_at FROM tokens "

const struct token_kind_names token_kinds[TOKEN_KIND_COUNT] = {
	[TOKEN_BOOTSTRAP] = { "bootstrap", "wboot_" }, [TOKEN_CAPTURE] = { "capture", "rpcap_" },
	[TOKEN_INGEST] = { "ingest", "wingest_" },     [TOKEN_READ] = { "read", "wread_" },
	[TOKEN_MEMBER] = { "member", "wmember_" },     [TOKEN_ADMIN] = { "admin", "wadmin_" },
	[TOKEN_AGENT] = { "agent", "wagent_" },
};

void token_generate(enum token_kind kind, char token[TOKEN_SIZE])
{
	uint8_t secret[SECRET_BYTES];
	size_t length = snprintf(token, TOKEN_SIZE, "%s", token_kinds[kind].prefix);

	randombytes_buf(secret, sizeof(secret));
	sodium_bin2hex(token + length, TOKEN_SIZE - length, secret, sizeof(secret));
}

/* A token is too random to guess, so a quick hash will do. */
void token_hash(const char *token, char hash[TOKEN_HASH_SIZE])
{
	uint8_t digest[crypto_generichash_BYTES];

	crypto_generichash(digest, sizeof(digest), (const uint8_t *)token, strlen(token), NULL, 0);
	sodium_bin2hex(hash, TOKEN_HASH_SIZE, digest, sizeof(digest));
}

static int kind_named(const char *name)
{
	for (int kind = 0; kind < TOKEN_AGENT; kind++)
		if (equals(name, token_kinds[kind].name))
			return kind;
	return -ENOENT;
}

static int check_order(const struct token_order *order, struct error *error)
{
	size_t length = strlen(order->name);

	if (kind_named(order->kind) < 0)
		return error_set(
			error, -EINVAL,
			"a token's kind is bootstrap, capture, ingest, read, member or admin, not '%.80s'",
			order->kind);
	if (length == 0 || length > TOKEN_NAME_MAX || !text_is_clean(order->name, length))
		return error_set(error, -EINVAL, "a token's name must be printable text of 1 to %d bytes",
				 TOKEN_NAME_MAX);
	if (equals(order->name, AUDIT_OPERATOR))
		return error_set(error, -EINVAL, "the audit log keeps the name '%s' for the command line",
				 AUDIT_OPERATOR);
	if (order->max_uses && kind_named(order->kind) != TOKEN_BOOTSTRAP)
		return error_set(error, -EINVAL, "only a bootstrap token has a count of uses");
	return 0;
}

static int record(sqlite3 *db, struct actor actor, const char *action, const json_t *token,
		  struct error *error)
{
	struct error detail;

	error_format(&detail, "%s (%s, %s)", text_at(token, "name"), text_at(token, "kind"),
		     text_at(token, "id"));
	return audit_record(db, actor, action, detail.text, error);
}

int tokens_add(sqlite3 *db, struct actor actor, const struct token_order *order, json_t **ret,
	       struct error *error)
{
	static const char sql[] =
		"INSERT INTO tokens (tenant, name, kind, hash, expires_at, max_uses, uses) "
		"VALUES (?1, ?2, ?3, ?4, unixepoch() + nullif(?5, '0'), nullif(?6, '0'), ?7)";
	char token[TOKEN_SIZE], hash[TOKEN_HASH_SIZE];
	auto_json json_t *added = NULL;
	int result = check_order(order, error);

	if (result < 0)
		return result;

	bool is_bootstrap = kind_named(order->kind) == TOKEN_BOOTSTRAP;
	int64_t life_sec = order->life_sec ?: is_bootstrap * BOOTSTRAP_LIFE_SEC;

	token_generate(kind_named(order->kind), token);
	token_hash(token, hash);
	result = control_begin(db, error);
	result = result
			 ?: control_run(db, sql,
					TEXTS(actor.tenant, order->name, order->kind, hash, NUMBER(life_sec),
					      NUMBER(order->max_uses), is_bootstrap ? "0" : NULL),
					error);
	result = result ?: control_row(db, SELECT_TOKENS "WHERE hash = ?1", TEXTS(hash), &added, error);
	result = result ?: record(db, actor, "token.add", added, error);
	if (result == 0 && json_object_set_new(added, "token", json_string(token)) < 0)
		result = error_set(error, -ENOMEM, "out of memory");
	result = database_end_transaction(db, result, error);
	if (result == 0)
		*ret = take_pointer(added);
	return result;
}

int tokens_list(sqlite3 *db, const char *tenant, json_t **ret, struct error *error)
{
	return control_rows(db, SELECT_TOKENS "WHERE tenant = ?1 ORDER BY serial", TEXTS(tenant), ret, error);
}

int tokens_revoke(sqlite3 *db, struct actor actor, const char *id_or_name, struct error *error)
{
	static const char sql[] = "UPDATE tokens SET revoked_at = unixepoch() WHERE tenant = ?1 AND "
				  "?2 IN (id, name) AND revoked_at IS NULL RETURNING id, name, kind";
	auto_json json_t *revoked = NULL;
	int result = control_begin(db, error);

	result = result ?: control_rows(db, sql, TEXTS(actor.tenant, id_or_name), &revoked, error);
	/* What was asked for is not repeated, since it could be a token that was pasted by mistake. */
	if (result == 0 && json_array_size(revoked) == 0)
		result = error_set(error, -ENOENT, "no token that is not yet revoked has that id or name");
	if (result == 0 && json_array_size(revoked) > 1)
		result = error_set(error, -EINVAL, "%zu tokens are named '%s'; give the id of one",
				   json_array_size(revoked), id_or_name);
	result = result ?: record(db, actor, "token.revoke", json_array_get(revoked, 0), error);
	return database_end_transaction(db, result, error);
}

int tokens_prepare_lookup(sqlite3 *db, sqlite3_stmt **ret, struct error *error)
{
	return database_prepare(
		db,
		"SELECT tenant, name, kind, serial, expires_at <= unixepoch() FROM tokens "
		"WHERE revoked_at IS NULL AND (hash = ?1 OR serial = (SELECT token FROM sign_ins "
		"WHERE hash = ?2 AND ends_at > unixepoch()))",
		NULL, ret, error);
}

static int read_caller(sqlite3_stmt *lookup, struct caller *ret, struct error *error)
{
	int result = database_step(lookup, error);

	if (result < 0)
		return result;
	if (result == 0 || kind_named(database_text(lookup, 2)) < 0)
		return error_set(error, -EKEYREJECTED, "the token is unknown or revoked");
	if (sqlite3_column_int(lookup, 4))
		return error_set(error, -EKEYREJECTED, "the token has expired");
	snprintf(ret->tenant, sizeof(ret->tenant), "%s", database_text(lookup, 0));
	snprintf(ret->name, sizeof(ret->name), "%s", database_text(lookup, 1));
	ret->kind = kind_named(database_text(lookup, 2));
	ret->serial = sqlite3_column_int64(lookup, 3);
	return 0;
}

static int look_up(sqlite3_stmt *lookup, int parameter, const char *secret, struct caller *ret,
		   struct error *error)
{
	char hash[TOKEN_HASH_SIZE];

	token_hash(secret, hash);
	sqlite3_clear_bindings(lookup);
	sqlite3_bind_text(lookup, parameter, hash, -1, SQLITE_TRANSIENT);

	int result = read_caller(lookup, ret, error);

	sqlite3_reset(lookup);
	return result;
}

int tokens_look_up(sqlite3_stmt *lookup, const char *token, struct caller *ret, struct error *error)
{
	return look_up(lookup, 1, token, ret, error);
}

int tokens_look_up_sign_in(sqlite3_stmt *lookup, const char *cookie, struct caller *ret, struct error *error)
{
	int result = look_up(lookup, 2, cookie, ret, error);

	return result == -EKEYREJECTED ? error_set(error, result, "the session has ended; sign in again")
				       : result;
}
