#include "witness/hub/agents.h"

#include <stdio.h>

#include "witness/diff/fields.h"
#include "witness/hub/tenants.h"
#include "witness/tunnel/proof.h"

#define KEY_TEXT_SIZE (2 * crypto_sign_PUBLICKEYBYTES + 1)
#define FOR_EVER "(1 << 62)"

static int admit_new(sqlite3 *db, const struct caller *bootstrap, const char *instance, const char *key,
		     struct error *error)
{
	int result = control_run(db,
				 "UPDATE tokens SET uses = uses + 1 WHERE serial = ?1 AND revoked_at IS NULL "
				 "AND (max_uses IS NULL OR uses < max_uses)",
				 TEXTS(NUMBER(bootstrap->serial)), error);

	if (result == 0 && sqlite3_changes(db) == 0)
		return error_set(error, -EKEYREJECTED, "the bootstrap token has no uses left");
	result =
		result
			?: control_run(
				   db,
				   "INSERT INTO agents (tenant, instance, public_key, enrolled_by, awaited_until) "
				   "VALUES (?1, ?2, ?3, ?4, unixepoch() + ?5)",
				   TEXTS(bootstrap->tenant, instance, key, bootstrap->name,
					 NUMBER(AGENTS_AWAITED_SEC)),
				   error);
	return result ?: audit_record(db, actor_of(bootstrap), "agent.enroll", instance, error);
}

static int admit(sqlite3 *db, const struct caller *bootstrap, const char *instance, const char *key,
		 struct error *error)
{
	static const char sql[] =
		"SELECT public_key, revoked_at FROM agents WHERE tenant = ?1 AND instance = ?2 "
		"AND (public_key = ?3 OR revoked_at IS NULL) ORDER BY public_key != ?3";
	auto_json json_t *known = NULL;
	int result = control_row(db, sql, TEXTS(bootstrap->tenant, instance, key), &known, error);

	if (result < 0 || !known)
		return result ?: admit_new(db, bootstrap, instance, key, error);
	if (*text_at(known, "revoked_at"))
		return error_set(error, -EKEYREJECTED, "this key of %s was revoked; enroll with a new one",
				 instance);
	if (!equals(text_at(known, "public_key"), key))
		return error_set(
			error, -EEXIST,
			"%s is enrolled with another key; revoke that agent, or choose another instance id",
			instance);
	return 0;
}

int agents_enroll(sqlite3 *db, const struct caller *bootstrap, const struct tunnel_enrollment *enrollment,
		  struct error *error)
{
	char key[KEY_TEXT_SIZE];

	if (!equals(enrollment->tenant, bootstrap->tenant))
		return error_set(error, -EKEYREJECTED, "the bootstrap token is not one of the tenant %s",
				 enrollment->tenant);
	if (!proof_holds_for_enrollment(enrollment))
		return error_set(error, -EINVAL, "\"signature\" was not made with that key");
	sodium_bin2hex(key, sizeof(key), enrollment->public_key, sizeof(enrollment->public_key));

	int result = control_begin(db, error);

	result = result ?: tenants_get_enabled(db, bootstrap->tenant, NULL, error);
	result = result ?: admit(db, bootstrap, enrollment->instance, key, error);
	return database_end_transaction(db, result, error);
}

static bool has_signed(const json_t *agent, const struct tunnel_hello *hello, const uint8_t *nonce)
{
	const char *text = text_at(agent, "public_key");
	uint8_t key[crypto_sign_PUBLICKEYBYTES] = {};

	return sodium_hex2bin(key, sizeof(key), text, strlen(text), NULL, NULL, NULL) == 0 &&
	       proof_holds_for_hello(hello, nonce, key);
}

int agents_identify(sqlite3 *db, const struct tunnel_hello *hello, const uint8_t nonce[TUNNEL_NONCE_BYTES],
		    struct caller *ret, struct error *error)
{
	static const char sql[] = "SELECT serial, public_key FROM agents WHERE tenant = ?1 AND instance = ?2 "
				  "AND revoked_at IS NULL";
	auto_json json_t *agent = NULL;
	int result = control_row(db, sql, TEXTS(hello->tenant, hello->instance), &agent, error);

	if (result < 0)
		return result;
	/* One answer for every cause, so that a stranger learns no names. */
	if (!agent || !has_signed(agent, hello, nonce))
		return error_set(error, -EKEYREJECTED, "this agent's key is unknown or revoked");
	*ret = (struct caller){ .kind = TOKEN_AGENT, .serial = number_at(agent, "serial") };
	snprintf(ret->tenant, sizeof(ret->tenant), "%s", hello->tenant);
	snprintf(ret->name, sizeof(ret->name), "%s", hello->instance);
	return 0;
}

int agents_check_live(sqlite3 *db, int64_t serial, struct error *error)
{
	auto_json json_t *agent = NULL;
	int result = control_row(db, "SELECT serial FROM agents WHERE serial = ?1 AND revoked_at IS NULL",
				 TEXTS(NUMBER(serial)), &agent, error);

	return result < 0 || agent ? result : error_set(error, -EKEYREJECTED, "this agent was revoked");
}

int agents_list(sqlite3 *db, const char *tenant, json_t **ret, struct error *error)
{
	return control_rows(db,
			    "SELECT id, instance, CASE WHEN revoked_at THEN 'revoked' WHEN connected THEN "
			    "'connected' ELSE 'away' END AS state, version, last_seen_at, enrolled_at, "
			    "enrolled_by, public_key, revoked_at FROM agents WHERE tenant = ?1 "
			    "ORDER BY instance, serial",
			    TEXTS(tenant), ret, error);
}

int agents_revoke(sqlite3 *db, struct actor actor, const char *id_or_instance, struct error *error)
{
	static const char sql[] =
		"UPDATE agents SET revoked_at = unixepoch() WHERE serial = (SELECT serial FROM "
		"agents WHERE tenant = ?1 AND ?2 IN (id, instance) AND revoked_at IS NULL "
		"ORDER BY id != ?2) RETURNING instance";
	auto_json json_t *revoked = NULL;
	int result = control_begin(db, error);

	result = result ?: control_row(db, sql, TEXTS(actor.tenant, id_or_instance), &revoked, error);
	if (result == 0 && !revoked)
		result =
			error_set(error, -ENOENT, "no agent that is not yet revoked has that id or instance");
	result = result ?: audit_record(db, actor, "agent.revoke", text_at(revoked, "instance"), error);
	return database_end_transaction(db, result, error);
}

int agents_note_presence(sqlite3 *db, int64_t serial, const char *version, struct error *error)
{
	return control_run(
		db,
		"UPDATE agents SET connected = ?2 IS NOT NULL, version = coalesce(?2, version), "
		"last_seen_at = unixepoch(), awaited_until = iif(?2 IS NULL, unixepoch() + ?3, " FOR_EVER
		") WHERE serial = ?1",
		TEXTS(NUMBER(serial), version, NUMBER(AGENTS_AWAITED_SEC)), error);
}

int agents_note_restart(sqlite3 *db, bool is_start, struct error *error)
{
	if (!is_start)
		return control_run(
			db, "UPDATE agents SET connected = 0, last_seen_at = unixepoch() WHERE connected",
			NULL, error);
	return control_run(db,
			   "UPDATE agents SET connected = 0, awaited_until = unixepoch() + ?1 "
			   "WHERE awaited_until > unixepoch()",
			   TEXTS(NUMBER(AGENTS_AWAITED_AT_START_SEC)), error);
}

int agents_list_awaited(sqlite3 *db, const char *tenant, json_t **ret, struct error *error)
{
	return control_rows(db,
			    "SELECT serial FROM agents WHERE tenant = ?1 AND revoked_at IS NULL AND "
			    "NOT connected AND awaited_until > unixepoch()",
			    TEXTS(tenant), ret, error);
}

int agents_list_revoked_but_connected(sqlite3 *db, json_t **ret, struct error *error)
{
	return control_rows(db, "SELECT serial FROM agents WHERE connected AND revoked_at IS NOT NULL", NULL,
			    ret, error);
}
