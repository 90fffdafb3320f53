#include "ptop/runtimes/jit/jitdump.h"

#include "ptop/runtimes/jit/code_name.h"

#define HEADER_SIZE 40
#define RECORD_HEADER_SIZE 16
#define VERSION_MAX 2
#define FLAG_CYCLES 1
/* perf once put each function this far into an ELF file, so V8 and LLVM add it to their lines' addresses. */
#define PERF_TEXT_OFFSET 64
#define SAME_FILE "\xff"

enum record_id {
	RECORD_LOAD,
	RECORD_MOVE,
	RECORD_LINES,
};

static int read_header(struct jitdump *dump, struct reader *in)
{
	struct reader header = *in;
	uint32_t magic = reader_u32(&header), version = reader_u32(&header), size = reader_u32(&header);

	reader_take(&header, 3 * sizeof(uint32_t) + sizeof(uint64_t)); /* machine, padding, pid and time */
	dump->counts_cycles = reader_u64(&header) & FLAG_CYCLES;
	if (header.failed)
		return 0;
	if (magic != JITDUMP_MAGIC || version > VERSION_MAX || size < HEADER_SIZE)
		return -EBADMSG;
	dump->has_header = size <= reader_left(in) && reader_take(in, size);
	return 0;
}

static const char *read_string(struct reader *in)
{
	size_t length = reader_left(in) ? strnlen((const char *)in->at, reader_left(in)) : 0;

	return (const char *)reader_take(in, length + 1);
}

static int compare_lines(const void *a, const void *b)
{
	return compare_numbers(((const struct code_line *)a)->offset, ((const struct code_line *)b)->offset);
}

/* The first line's file is the function's. Lines of other files were inlined from functions with no name. */
static int read_lines(struct jitdump *dump, struct reader *in, struct code_map *map)
{
	struct code code = { reader_u64(in), .first_line = map->lines.count };
	const char *own_file = NULL;
	bool is_own = true;

	for (uint64_t count = reader_u64(in); count; count--) {
		uint64_t address = reader_u64(in);
		uint64_t offset = MAX(address, code.start) - code.start; /* Erlang's first lies before it */
		uint32_t line = reader_u32(in);
		const char *file = reader_take(in, sizeof(uint32_t)) ? read_string(in) : NULL;

		if (!file || offset > UINT32_MAX)
			break;
		own_file = own_file ?: file;
		is_own = equals(file, SAME_FILE) ? is_own : equals(file, own_file);
		dump->has_exact_lines |= offset < PERF_TEXT_OFFSET;
		if (vec_push(&map->lines, (struct code_line){ offset, is_own ? line : 0 }) < 0)
			return -ENOMEM;
	}
	if (!own_file)
		return 0;
	code.line_count = map->lines.count - code.first_line;
	qsort(map->lines.items + code.first_line, code.line_count, sizeof(struct code_line), compare_lines);
	for (size_t i = code.first_line; !dump->has_exact_lines && i < map->lines.count; i++)
		map->lines.items[i].offset -= PERF_TEXT_OFFSET;
	code.file = intern_add(&map->strings, own_file, strnlen(own_file, CODE_NAME_SIZE));
	dump->with_lines = code;
	return MIN(code.file, 0);
}

static void skip_origin(struct reader *in)
{
	reader_take(in, 2 * sizeof(uint32_t) + sizeof(uint64_t)); /* pid, tid and the address again */
}

static int read_load(struct jitdump *dump, struct reader *in, struct code_time time, struct code_map *map)
{
	skip_origin(in);

	struct code code = { reader_u64(in), time }, lines = dump->with_lines;
	uint64_t size = reader_u64(in);
	const char *name = reader_take(in, sizeof(uint64_t)) ? read_string(in) : NULL;

	if (!name)
		return -EBADMSG;
	if (code_map_name(map, name, strlen(name), &code) < 0)
		return -ENOMEM;
	if (lines.line_count && lines.start == code.start) {
		code.file = intern_key_size(&map->strings, code.file) ? code.file : lines.file;
		code.first_line = lines.first_line;
		code.line_count = lines.line_count;
		dump->with_lines = (struct code){};
	}
	return code_map_add(map, code, size);
}

static int read_move(struct reader *in, struct code_time time, struct code_map *map)
{
	skip_origin(in);

	uint64_t from = reader_u64(in), to = reader_u64(in), size = reader_u64(in);
	const struct code *found = code_map_find(map, from, UINT64_MAX);
	struct code gap = { from, time, .function = CODE_NO_NAME };
	struct code moved = found && found->start == from ? *found : gap;

	moved.start = to;
	moved.placed = time;
	return in->failed ? -EBADMSG : code_map_add(map, gap, size) ?: code_map_add(map, moved, size);
}

int jitdump_read(struct jitdump *dump, struct reader *in, struct code_time written, struct code_map *map)
{
	int result = dump->has_header ? 0 : read_header(dump, in);

	while (result == 0 && dump->has_header && reader_left(in) >= RECORD_HEADER_SIZE) {
		struct reader record = *in;
		uint32_t id = reader_u32(&record), size = reader_u32(&record);
		uint64_t time_ns = reader_u64(&record);
		/* By any other clock than the samples', a record says no more than a perf map's line does. */
		struct code_time time = dump->counts_cycles || !time_ns || time_ns > written.latest_ns
						? written
						: (struct code_time){ time_ns, time_ns };

		if (size < RECORD_HEADER_SIZE)
			return -EBADMSG;
		if (size > reader_left(in))
			break;
		record.end = reader_take(in, size) + size;
		if (id == RECORD_LOAD)
			result = read_load(dump, &record, time, map);
		else if (id == RECORD_MOVE)
			result = read_move(&record, time, map);
		else if (id == RECORD_LINES)
			result = read_lines(dump, &record, map);
	}
	return result;
}
