/* Points in time, as people and Pyroscope's clients write them. */
#pragma once

#include "common/base.h"

#define MOMENT_EXAMPLES "2h (ago), now-2h, 03:12, yesterday 03:12, 2026-05-01 03:12, RFC 3339 or Unix time"

/*
 * Gives nanoseconds since 1970. A date or a time of day is local unless it names its zone, and a time of day
 * alone is the latest that has passed. Unix time of 13, 16 or 19 digits is in ms, us or ns.
 */
bool moment_parse(const char *text, int64_t now_ns, int64_t *ret_ns);
