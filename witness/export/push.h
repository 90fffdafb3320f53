/* Posts results to a URL of the user's, with WITNESS_TOKEN as the bearer token. */
#pragma once

#include <jansson.h>

#include "witness/export/remote.h"

/* Checks the URL and the settings, and sends nothing. */
int push_open(const char *url, struct remote **ret, struct error *error);

/* Succeeds on a 2xx reply. Gives up once `stop_fd`, which may be -1, is readable. */
int push_json(struct remote *remote, const json_t *value, int stop_fd, struct error *error);
