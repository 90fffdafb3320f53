/* Who changed what in a tenant. */
#pragma once

#include "witness/hub/control.h"

#define AUDIT_OPERATOR "operator"

/* One who acts on a tenant: the name of a token, or AUDIT_OPERATOR on the hub's own host. */
struct actor {
	const char *tenant, *name;
};

/* Call it in the transaction that makes the change. `action` is like "token.revoke". */
int audit_record(sqlite3 *db, struct actor actor, const char *action, const char *detail,
		 struct error *error);

/* Newest first, from below the id `before`. */
int audit_list(sqlite3 *db, const char *tenant, int64_t before, int64_t limit, json_t **ret,
	       struct error *error);
