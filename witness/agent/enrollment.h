/* Trading a bootstrap token, once, for the hub's trust in a key. */
#pragma once

#include "witness/agent/identity.h"
#include "witness/export/remote.h"

/* A zeroed one is empty. */
struct enrollment {
	struct buffer token;
	struct remote *remote; /* NULL when there is nothing to do, or no token to do it with */
};

/* Moves RUNNER_BOOTSTRAP_TOKEN out of the environment. Call it first, before any thread or child. */
void enrollment_take_token(struct enrollment *enrollment);

/* For an identity that is not enrolled, reads the token and stores the key. It sends nothing. */
int enrollment_prepare(struct enrollment *enrollment, struct identity *identity, const char *url,
		       struct error *error);

/* Asks once. Returns -EKEYREJECTED when asking again cannot help. */
int enrollment_attempt(struct enrollment *enrollment, const struct identity *identity, int stop_fd,
		       struct error *error);

/* Wipes the token. */
void enrollment_release(struct enrollment *enrollment);
