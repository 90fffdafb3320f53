#include "witness/hub/webhooks.h"

#include <sodium.h>

#define URL_LENGTH_MAX 2048

int webhooks_open_remote(const char *url, bool by_operator, struct remote **ret, struct error *error)
{
	auto_release(remote_freep) struct remote *remote = NULL;
	int result = strlen(url) > URL_LENGTH_MAX
			     ? error_set(error, -EINVAL, "the URL is over %d bytes long", URL_LENGTH_MAX)
			     : remote_new(url, NULL, &remote, error);

	if (result == 0 && !by_operator)
		result = remote_keep_to_public(remote, error);
	if (result == 0)
		*ret = take_pointer(remote);
	return result;
}

int webhooks_get(sqlite3 *db, const char *tenant, json_t **ret, struct error *error)
{
	static const char sql[] =
		"SELECT origin, by_operator, (SELECT count(*) FROM deliveries WHERE tenant = ?1) "
		"AS waiting, last_error FROM webhooks WHERE tenant = ?1";
	json_t *webhook;
	int result = control_row(db, sql, TEXTS(tenant), &webhook, error);

	if (result == 0 && !webhook)
		return error_set(error, -ENOENT, "the tenant %s has no webhook", tenant);
	if (result == 0)
		*ret = webhook;
	return result;
}

static int store(sqlite3 *db, struct actor actor, const char *const *texts, const char *origin,
		 struct error *error)
{
	return control_run(db, "REPLACE INTO webhooks VALUES (?1, ?2, ?3, ?4, ?5, NULL)", texts, error)
		       ?: control_run(db, "UPDATE deliveries SET due_at = 0, attempts = 0 WHERE tenant = ?1", texts,
				      error)
				  ?: audit_record(db, actor, "webhook.set", origin, error);
}

int webhooks_set(sqlite3 *db, struct actor actor, const char *url, json_t **ret, struct error *error)
{
	auto_release(remote_freep) struct remote *remote = NULL;
	auto_json json_t *webhook = NULL;
	bool by_operator = equals(actor.name, AUDIT_OPERATOR);
	char secret[64] = WEBHOOK_SECRET_PREFIX;
	uint8_t key[WEBHOOK_SECRET_BYTES];
	int result = webhooks_open_remote(url, by_operator, &remote, error);

	if (result < 0)
		return result;
	randombytes_buf(key, sizeof(key));
	sodium_bin2base64(secret + strlen(secret), sizeof(secret) - strlen(secret), key, sizeof(key),
			  sodium_base64_VARIANT_ORIGINAL);

	const char *origin = remote_origin(remote);

	result = control_begin(db, error);
	result = result
			 ?: store(db, actor, TEXTS(actor.tenant, url, origin, secret, NUMBER(by_operator)),
				  origin, error);
	result = result ?: webhooks_get(db, actor.tenant, &webhook, error);
	if (result == 0 && json_object_set_new(webhook, "secret", json_string(secret)) < 0)
		result = error_set(error, -ENOMEM, "out of memory");
	result = database_end_transaction(db, result, error);
	if (result == 0)
		*ret = take_pointer(webhook);
	return result;
}

int webhooks_remove(sqlite3 *db, struct actor actor, struct error *error)
{
	auto_json json_t *webhook = NULL;
	int result = control_begin(db, error);

	result = result ?: webhooks_get(db, actor.tenant, &webhook, error);
	result = result
			 ?: control_run(db, "DELETE FROM webhooks WHERE tenant = ?1", TEXTS(actor.tenant),
					error);
	result = result
			 ?: control_run(db, "DELETE FROM deliveries WHERE tenant = ?1", TEXTS(actor.tenant),
					error);
	result = result ?: audit_record(db, actor, "webhook.remove", "", error);
	return database_end_transaction(db, result, error);
}

int webhooks_queue(sqlite3 *db, const char *tenant, const char *type, const char *summary, json_t *data,
		   struct error *error)
{
	auto_json json_t *event =
		json_pack("{ss ss ss sO}", "type", type, "tenant", tenant, "summary", summary, "data", data);
	auto_free char *body = json_dumps(event, JSON_COMPACT | JSON_REAL_PRECISION(10));

	if (!body)
		return error_set(error, -ENOMEM, "out of memory");
	return control_run(
		db, "INSERT INTO deliveries (tenant, body) SELECT ?1, ?2 FROM webhooks WHERE tenant = ?1",
		TEXTS(tenant, body), error);
}
