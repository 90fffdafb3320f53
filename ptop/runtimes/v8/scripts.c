#include "ptop/runtimes/v8/scripts.h"

#define SOURCE_UNITS_MAX (64 * MIB)
#define LINES_MAX MIB
#define CHUNK_UNITS 16384

/* The number of the first line, how many follow, and where each of those starts. */
enum {
	LINES_FIRST,
	LINES_COUNT,
	LINES_STARTS,
};

struct lines {
	uint32_t *items;
	size_t count, capacity;
};

static bool find_starts(struct v8 *v8, uint64_t source, struct lines *lines)
{
	size_t length = v8_string_length(v8, source);
	uint16_t units[CHUNK_UNITS], last = 0;

	if (length > SOURCE_UNITS_MAX)
		return false;
	for (size_t at = 0; at < length; last = units[at++ % CHUNK_UNITS]) {
		if (at % CHUNK_UNITS == 0 &&
		    !v8_read_string(v8, source, at, MIN(length - at, CHUNK_UNITS), units))
			return false;

		uint16_t unit = units[at % CHUNK_UNITS];

		if (unit == '\n' && last == '\r')
			lines->items[lines->count - 1]++;
		else if ((unit == '\n' || unit == '\r' || unit == 0x2028 || unit == 0x2029) &&
			 (lines->count == LINES_MAX || vec_push(lines, at + 1) < 0))
			return false;
	}
	return true;
}

/* V8 finds the ends of lines only when it needs them, so we go by the text. */
static void remember_lines(struct v8 *v8, struct v8_script script, struct v8_key key)
{
	uint64_t source = v8_field(v8, script.object, V8_SCRIPT_SOURCE);
	uint32_t first = 1U + v8_integer(v8_field(v8, script.object, V8_SCRIPT_LINE_OFFSET));
	auto_vec struct lines lines = {};

	if (vec_push(&lines, first) < 0 || vec_push(&lines, 0) < 0)
		return;
	if (!find_starts(v8, source, &lines)) {
		lines.items[LINES_FIRST] = 0;
		lines.count = LINES_STARTS;
	}
	lines.items[LINES_COUNT] = lines.count - LINES_STARTS;
	/* The collector may have moved either meanwhile. */
	if (v8_field(v8, script.object, V8_SCRIPT_SOURCE) == source &&
	    v8_field(v8, script.object, V8_SCRIPT_ID) == script.id)
		v8_remember(v8, key, lines.items, lines.count * sizeof(*lines.items));
}

uint32_t v8_script_line(struct v8 *v8, struct v8_script script, int32_t offset)
{
	const struct v8_key key = { V8_SCRIPT_LINES, { script.object, script.id } };

	if (offset < 0 || !script.object)
		return 0;
	if (!v8_recall(v8, key) && v8_field(v8, script.object, V8_SCRIPT_ID) == script.id)
		remember_lines(v8, script, key);

	const uint32_t *lines = v8_recall(v8, key);
	size_t low = 0;

	if (!lines)
		return 0;
	for (size_t high = lines[LINES_COUNT]; low < high;) {
		size_t middle = (low + high) / 2;

		if (lines[LINES_STARTS + middle] <= (uint32_t)offset)
			low = middle + 1;
		else
			high = middle;
	}
	return MAX((int32_t)(lines[LINES_FIRST] + low), 0);
}
