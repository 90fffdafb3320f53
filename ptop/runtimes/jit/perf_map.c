#include "ptop/runtimes/jit/perf_map.h"

#include <ctype.h>

#include "common/text.h"

static const char *skip_blanks(const char *at)
{
	while (isblank((unsigned char)*at))
		at++;
	return at;
}

/* Returns what follows the number and its blanks, or NULL. The line's own end stops every scan. */
static const char *read_hex(const char *at, uint64_t *ret)
{
	char *end;

	if (!at || !isxdigit((unsigned char)*at))
		return NULL;
	*ret = strtoull(at, &end, 16);
	return isblank((unsigned char)*end) ? skip_blanks(end) : NULL;
}

static int read_line(const char *line, const char *end, struct code_time written, struct code_map *map)
{
	struct code code = { .placed = written };
	uint64_t size;

	line += starts_with(line, UTF8_MARK) ? strlen(UTF8_MARK) : 0;

	const char *name = read_hex(read_hex(skip_blanks(line), &code.start), &size);

	while (name && end > name && isspace((unsigned char)end[-1]))
		end--;
	if (!name || name == end)
		return 0;
	return code_map_name(map, name, end - name, &code) ?: code_map_add(map, code, size);
}

int perf_map_read(struct reader *in, struct code_time written, struct code_map *map)
{
	const uint8_t *end;
	int result = 0;

	while (result == 0 && reader_left(in) && (end = memchr(in->at, '\n', reader_left(in))))
		result = read_line((const char *)reader_take(in, end + 1 - in->at), (const char *)end,
				   written, map);
	return result;
}
