/* A token belongs to one tenant, is shown once, and is stored as a hash. */
#pragma once

#include "witness/hub/audit.h"

#define TENANT_NAME_MAX 63
#define TOKEN_NAME_MAX 255
#define TOKEN_SIZE 64 /* with the NUL */
#define TOKEN_HASH_SIZE 65
#define TOKEN_LIFE_SEC_MAX (3650 * 86400)
#define TOKEN_USES_MAX 1000000

enum token_kind {
	TOKEN_BOOTSTRAP,
	TOKEN_CAPTURE,
	TOKEN_INGEST,
	TOKEN_READ,
	TOKEN_MEMBER,
	TOKEN_ADMIN,
	TOKEN_AGENT, /* not stored: an agent has one while its tunnel is open */
	TOKEN_KIND_COUNT,
};

struct token_kind_names {
	const char *name, *prefix;
};

extern const struct token_kind_names token_kinds[TOKEN_KIND_COUNT];

/* Whose token came with a call. */
struct caller {
	char tenant[TENANT_NAME_MAX + 1];
	char name[TOKEN_NAME_MAX + 1]; /* the token's, or an agent's instance */
	enum token_kind kind;
	int64_t serial; /* of the token's row, or the agent's */
};

static inline struct actor actor_of(const struct caller *caller)
{
	return (struct actor){ caller->tenant, caller->name };
}

struct token_order {
	const char *kind, *name;
	uint32_t life_sec; /* 0 for the kind's default: a day for bootstrap, and no end for the rest */
	uint32_t max_uses; /* bootstrap only; 0 for no limit */
};

void token_generate(enum token_kind kind, char token[TOKEN_SIZE]);
void token_hash(const char *token, char hash[TOKEN_HASH_SIZE]);

/* The result is as in the list, plus "token". */
int tokens_add(sqlite3 *db, struct actor actor, const struct token_order *order, json_t **ret,
	       struct error *error);
int tokens_list(sqlite3 *db, const char *tenant, json_t **ret, struct error *error);
int tokens_revoke(sqlite3 *db, struct actor actor, const char *id_or_name, struct error *error);

/* Looking a token up is on the path of every call, so its statement is prepared once. */
int tokens_prepare_lookup(sqlite3 *db, sqlite3_stmt **ret, struct error *error);

/* -EKEYREJECTED for one that is unknown, revoked or expired. */
int tokens_look_up(sqlite3_stmt *lookup, const char *token, struct caller *ret, struct error *error);

/* The same for the token that a browser signed in with, so its sessions end when it does. */
int tokens_look_up_sign_in(sqlite3_stmt *lookup, const char *cookie, struct caller *ret, struct error *error);
