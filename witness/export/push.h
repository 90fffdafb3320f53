/* Posts results to a URL, with WITNESS_TOKEN as the bearer token and RUNNER_CA_FILE as the trusted CA. */
#pragma once

#include <jansson.h>

#include "common/base.h"
#include "common/error.h"

struct push;

/*
 * Checks the URL and the settings, and sends nothing. Messages name only the scheme, host and port, since
 * the rest of a URL may be a secret.
 */
int push_new(const char *url, struct push **ret, struct error *error);
void push_free(struct push *push);
DEFINE_RELEASE(struct push *, push_free)

/* Succeeds on a 2xx reply. Gives up once `stop_fd`, which may be -1, is readable. */
int push_json(struct push *push, const json_t *value, int stop_fd, struct error *error);
