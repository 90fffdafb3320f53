/* Members of a JSON body. A null counts as absent, which leaves the value as it is. Errors name the member.
 */
#pragma once

#include <jansson.h>

#include "common/base.h"
#include "common/error.h"

/* The text lives as long as the body. */
int member_text(const json_t *body, const char *name, const char **value, struct error *error);
int member_required_text(const json_t *body, const char *name, const char **ret, struct error *error);
int member_integer(const json_t *body, const char *name, int64_t lowest, int64_t highest, int64_t *value,
		   struct error *error);
