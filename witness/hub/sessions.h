/* The tokens of agents whose tunnels are open. Any thread may use them. */
#pragma once

#include "witness/hub/tokens.h"

struct sessions;

struct sessions *sessions_new(void);
void sessions_free(struct sessions *sessions);

int sessions_open(struct sessions *sessions, const struct caller *agent, char token[TOKEN_SIZE]);
void sessions_close(struct sessions *sessions, int64_t agent_serial);

/* -EKEYREJECTED for one that is not open. */
int sessions_look_up(struct sessions *sessions, const char *token, struct caller *ret, struct error *error);
