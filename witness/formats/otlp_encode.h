/* A profile as the body of an OTLP export request. */
#pragma once

#include <jansson.h>

#include "common/profile.h"

/* `labels`, an object of strings, become the resource. Each sample type becomes a profile. Appends to `out`.
 */
int otlp_encode(const struct profile *profile, const json_t *labels, struct buffer *out);
