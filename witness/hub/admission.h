/* Whether a call is let in, judged by its headers alone. */
#pragma once

#include "witness/hub/route.h"

/* Sets the call's route and parameters. They point into `path`, which is cut up for that. */
int admission_find_route(struct call *call, const char *method, char *path, struct error *error);

/* Sets the call's caller. `lookup` is from tokens_prepare_lookup(). */
int admission_check_token(struct call *call, sqlite3_stmt *lookup, struct error *error);

/* Every route's "method" and "path", and in "tokens" the kinds that it takes, with commas. NULL without
 * memory. */
json_t *admission_list_routes(void);
