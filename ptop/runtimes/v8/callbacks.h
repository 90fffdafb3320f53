/* What to call a function that has no name, by the source text that leads up to it. */
#pragma once

#include "common/base.h"

#define V8_LEAD_UNITS 160

/*
 * Writes "map callback" for one that is passed to `map`, "get /cart callback" for a route's or an event's
 * handler, or else "anonymous". `lead` is UTF-16, and ends where the function's parameters begin.
 */
void v8_describe_anonymous(const uint16_t *lead, size_t count, char *out, size_t size);
