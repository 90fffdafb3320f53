#include "witness/series/ids.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>

#define LOW_48_BITS ((UINT64_C(1) << 48) - 1)

struct upload_id upload_id_make(int64_t time_ms, uint64_t digest)
{
	return (struct upload_id){ time_ms, digest >> 2 | UINT64_C(1) << 63 };
}

struct id_text upload_id_text(struct upload_id id)
{
	struct id_text out;

	snprintf(out.text, sizeof(out.text), "%08x-%04x-8000-%04x-%012" PRIx64, (uint32_t)(id.time_ms >> 16),
		 (uint16_t)id.time_ms, (uint16_t)(id.digest >> 48), id.digest & LOW_48_BITS);
	return out;
}

struct id_text trace_id_text(const struct span_link *link)
{
	struct id_text out = {};

	if (link->trace[0] || link->trace[1])
		snprintf(out.text, sizeof(out.text), "%016" PRIx64 "%016" PRIx64, link->trace[0],
			 link->trace[1]);
	return out;
}

struct id_text span_id_text(const struct span_link *link)
{
	struct id_text out = {};

	if (link->span)
		snprintf(out.text, sizeof(out.text), "%016" PRIx64, link->span);
	return out;
}

/* The high word comes first. */
static bool parse_hex(const char *text, size_t digits_max, uint64_t ret[2])
{
	unsigned __int128 number = 0;
	size_t digits = 0;

	for (const unsigned char *at = (const unsigned char *)text; *at; at++) {
		if (*at == '-')
			continue;
		if (!isxdigit(*at) || ++digits > digits_max)
			return false;
		number = number << 4 | (isdigit(*at) ? *at - '0' : tolower(*at) - 'a' + 10);
	}
	if (!number)
		return false;
	ret[0] = number >> 64;
	ret[1] = number;
	return true;
}

bool upload_id_parse(const char *text, struct upload_id *ret)
{
	uint64_t words[2];

	if (!parse_hex(text, 32, words))
		return false;
	*ret = (struct upload_id){ words[0] >> 16, words[1] };
	return true;
}

bool trace_id_parse(const char *text, struct span_link *ret)
{
	return parse_hex(text, 32, ret->trace);
}

bool span_id_parse(const char *text, struct span_link *ret)
{
	uint64_t words[2];

	if (!parse_hex(text, 16, words))
		return false;
	ret->span = words[1];
	return true;
}
