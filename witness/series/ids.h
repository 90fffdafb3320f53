/* The ids of uploads, traces and spans, as numbers and as text. */
#pragma once

#include "common/base.h"

struct upload_id {
	int64_t time_ms;
	uint64_t digest; /* of its content, so a retry has the same id */
};

/* Zeros mean none. */
struct span_link {
	uint64_t trace[2], span;
};

struct id_text {
	char text[sizeof("00000000-0000-0000-0000-000000000000")];
};

/* Sets the bits that make the id a valid UUID. */
struct upload_id upload_id_make(int64_t time_ms, uint64_t digest);

/* A UUID that starts with the time; 32 hex digits; 16 hex digits. The last two are empty for none. */
struct id_text upload_id_text(struct upload_id id);
struct id_text trace_id_text(const struct span_link *link);
struct id_text span_id_text(const struct span_link *link);

/* These take either case, dashes, and ids that have lost their leading zeros. False leaves `ret` alone. */
bool upload_id_parse(const char *text, struct upload_id *ret);
bool trace_id_parse(const char *text, struct span_link *ret);
bool span_id_parse(const char *text, struct span_link *ret);
