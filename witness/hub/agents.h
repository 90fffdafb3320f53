/* The agents that have enrolled. */
#pragma once

#include "witness/hub/tokens.h"
#include "witness/tunnel/message.h"

/*
 * An agent that was here a moment ago may be the one with the target, so no request is given up while one
 * is awaited: for this long after it has enrolled or left, and after the hub has started.
 */
#define AGENTS_AWAITED_SEC 15
#define AGENTS_AWAITED_AT_START_SEC 90

/* `bootstrap` is the token that came with it. The errors are those of docs/tunnel.md. */
int agents_enroll(sqlite3 *db, const struct caller *bootstrap, const struct tunnel_enrollment *enrollment,
		  struct error *error);

/* -EKEYREJECTED unless the hello was signed, with this nonce, by a key that is enrolled and not revoked. */
int agents_identify(sqlite3 *db, const struct tunnel_hello *hello, const uint8_t nonce[TUNNEL_NONCE_BYTES],
		    struct caller *ret, struct error *error);

/* -EKEYREJECTED once it is revoked. */
int agents_check_live(sqlite3 *db, int64_t serial, struct error *error);

int agents_list(sqlite3 *db, const char *tenant, json_t **ret, struct error *error);
int agents_revoke(sqlite3 *db, struct actor actor, const char *id_or_instance, struct error *error);

/* `version` is NULL for one that has left. */
int agents_note_presence(sqlite3 *db, int64_t serial, const char *version, struct error *error);

/* For a hub that starts or stops: none is connected, and those that were will be back. */
int agents_note_restart(sqlite3 *db, bool is_start, struct error *error);

/* These give rows with a "serial". One that is connected is not awaited. */
int agents_list_awaited(sqlite3 *db, const char *tenant, json_t **ret, struct error *error);
int agents_list_revoked_but_connected(sqlite3 *db, json_t **ret, struct error *error);
