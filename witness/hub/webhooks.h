/* A tenant's webhook, and the events that wait to be sent to it. courier.c sends them. */
#pragma once

#include "witness/export/remote.h"
#include "witness/hub/audit.h"

#define WEBHOOK_SECRET_PREFIX "whsec_"
#define WEBHOOK_SECRET_BYTES 24

/* Only the operator's may be at a private address. */
int webhooks_open_remote(const char *url, bool by_operator, struct remote **ret, struct error *error);

/* Makes a new secret. The result is that of webhooks_get(), plus "secret". */
int webhooks_set(sqlite3 *db, struct actor actor, const char *url, json_t **ret, struct error *error);

/* "origin", "by_operator", "waiting" and "last_error"; the rest of a URL may be a secret. Or -ENOENT. */
int webhooks_get(sqlite3 *db, const char *tenant, json_t **ret, struct error *error);

/* Drops the events that wait, too. */
int webhooks_remove(sqlite3 *db, struct actor actor, struct error *error);

/*
 * Queues {"type", "tenant", "summary", "data"}, if the tenant has a webhook. Call it in the transaction that
 * causes the event. `summary` is a sentence for people.
 */
int webhooks_queue(sqlite3 *db, const char *tenant, const char *type, const char *summary, json_t *data,
		   struct error *error);
