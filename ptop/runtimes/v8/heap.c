#include "ptop/runtimes/v8/heap.h"

#define NAME_BYTES_MAX (8 * MIB)
#define ARRAY_BYTES_MAX (4 * MIB)
/* The maps of the types below this are made with the heap, and never move. */
#define FIRST_SCRIPTED_TYPE 1024
#define TEXT_UNITS_MAX 1024
#define STRING_PARTS_MAX 256

/* The low bits of a string's type. */
enum {
	STRING_SEQUENTIAL,
	STRING_JOINED,
	STRING_EXTERNAL,
	STRING_SLICED,
	STRING_THIN = 5,
	STRING_FORM = 7,
	STRING_IS_NARROW = 8,
	STRING_IS_UNCACHED = 16, /* only a call could tell where its characters are */
};

void v8_forget(struct v8 *v8)
{
	cache_free(&v8->memory);
	intern_free(&v8->names);
}

void v8_start_sample(struct v8 *v8, struct runtime_process *process, uint64_t sample_ns)
{
	if (v8->names.keys.count > NAME_BYTES_MAX)
		v8_forget(v8);
	v8->is_gone &= process == v8->process;
	v8->process = process;
	v8->sample_ns = sample_ns;
}

void v8_remember(struct v8 *v8, struct v8_key key, const void *value, size_t size)
{
	void *copy = malloc(size);

	if (copy)
		cache_keep(&v8->memory, &key, sizeof(key), memcpy(copy, value, size), size);
}

bool v8_read(struct v8 *v8, uint64_t address, void *out, size_t size)
{
	int result = runtime_read(v8->process, address, out, size);

	v8->is_gone = result == -ESRCH;
	return result == 0;
}

uint64_t v8_field(struct v8 *v8, uint64_t object, int64_t offset)
{
	uint64_t word;

	return v8_is_object(object) && v8_read(v8, v8_address(object) + offset, &word, sizeof(word)) ? word
												     : 0;
}

int v8_map_type(struct v8 *v8, uint64_t map)
{
	__auto_type known = &v8->maps[map / sizeof(map) % V8_KNOWN_MAPS];
	uint64_t header[2], meta;

	if (!v8_is_object(map))
		return -1;
	if (known->map == map)
		return known->type;
	/* Only a map's map is its own. */
	if (!v8_read(v8, v8_address(map), header, sizeof(header)))
		return -1;
	meta = v8_field(v8, header[0], 0);
	if (!meta || (meta != header[0] && v8_field(v8, meta, 0) != meta))
		return -1;

	int type = (uint16_t)(header[1] >> 8 * (V8_MAP_TYPE % sizeof(map)));

	if (type < FIRST_SCRIPTED_TYPE) {
		known->map = map;
		known->type = type;
	}
	return type;
}

int v8_type(struct v8 *v8, uint64_t object)
{
	return v8_map_type(v8, v8_field(v8, object, 0));
}

static int64_t array_length(struct v8 *v8, uint64_t array)
{
	uint64_t length = v8_field(v8, array, V8_ARRAY_LENGTH);

	return v8_is_integer(length) ? v8_integer(length) : -1;
}

uint64_t v8_item(struct v8 *v8, uint64_t array, int64_t index)
{
	if (index < 0 || index >= array_length(v8, array))
		return 0;
	return v8_field(v8, array, V8_ARRAY_ITEMS + index * (int64_t)sizeof(array));
}

bool v8_read_bytes(struct v8 *v8, uint64_t array, int start, struct buffer *out)
{
	size_t size = array_length(v8, array);

	if (!size || size > ARRAY_BYTES_MAX || vec_reserve(out, size) < 0 ||
	    !v8_read(v8, v8_address(array) + start, out->items + out->count, size))
		return false;
	out->count += size;
	return true;
}

bool v8_read_table(struct v8 *v8, uint64_t array, struct buffer *out)
{
	int type = v8_type(v8, array);

	return (type == v8->layout.byte_array_type || type == v8->layout.trusted_byte_array_type) &&
	       v8_read_bytes(v8, array, V8_ARRAY_ITEMS, out);
}

struct string {
	int type;
	uint32_t length;
};

static bool read_string_header(struct v8 *v8, uint64_t string, struct string *ret)
{
	uint64_t header[2];

	if (!v8_is_object(string) || !v8_read(v8, v8_address(string), header, sizeof(header)))
		return false;
	*ret = (struct string){ v8_map_type(v8, header[0]),
				header[1] >> 8 * (V8_STRING_LENGTH % sizeof(string)) };
	return ret->type >= 0 && ret->type < V8_FIRST_NONSTRING_TYPE;
}

int64_t v8_string_length(struct v8 *v8, uint64_t string)
{
	struct string header;

	return read_string_header(v8, string, &header) ? (int64_t)header.length : -1;
}

static bool read_units(struct v8 *v8, uint64_t address, int type, size_t start, size_t count, uint16_t *out)
{
	const uint8_t *narrow = (const uint8_t *)out;

	if (!(type & STRING_IS_NARROW))
		return v8_read(v8, address + start * sizeof(*out), out, count * sizeof(*out));
	if (!v8_read(v8, address + start, out, count))
		return false;
	while (count--)
		out[count] = narrow[count];
	return true;
}

/* Reads up to the end of the flat part that holds `start`. Returns how many units that was, or 0. */
static size_t read_part(struct v8 *v8, uint64_t string, size_t start, size_t count, uint16_t *out,
			int *budget)
{
	struct string header;

	while ((*budget)-- > 0 && read_string_header(v8, string, &header) && start < header.length) {
		int form = header.type & STRING_FORM;
		uint64_t units = v8_address(string) + V8_STRING_FIRST;

		count = MIN(count, header.length - start);
		if (form == STRING_EXTERNAL)
			units = header.type & STRING_IS_UNCACHED ? 0 : v8_field(v8, string, V8_STRING_SECOND);
		if (form == STRING_EXTERNAL || form == STRING_SEQUENTIAL)
			return units && read_units(v8, units, header.type, start, count, out) ? count : 0;

		uint64_t first = v8_field(v8, string, V8_STRING_FIRST),
			 second = v8_field(v8, string, V8_STRING_SECOND);
		size_t skipped = form == STRING_JOINED ? (size_t)v8_string_length(v8, first) : SIZE_MAX;

		string = start < skipped ? first : second;
		if (start >= skipped)
			start -= skipped;
		if (form == STRING_SLICED)
			start += (uint32_t)v8_integer(second);
	}
	return 0;
}

bool v8_read_string(struct v8 *v8, uint64_t string, size_t start, size_t count, uint16_t *out)
{
	int budget = STRING_PARTS_MAX;

	for (size_t done = 0, part; done < count; done += part)
		if (!(part = read_part(v8, string, start + done, count - done, out + done, &budget)))
			return false;
	return true;
}

static size_t put_utf8(char *out, uint32_t point)
{
	size_t size = 1 + (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);

	for (size_t i = size - 1; i > 0; i--, point >>= 6)
		out[i] = 0x80 | (point & 0x3f);
	out[0] = size == 1 ? point : 0xff00U >> size | point;
	return size;
}

bool v8_read_text(struct v8 *v8, uint64_t string, char *out, size_t size)
{
	const size_t longest = 4;
	int64_t count = MIN(v8_string_length(v8, string), TEXT_UNITS_MAX);
	uint16_t units[TEXT_UNITS_MAX];
	size_t used = 0;

	if (count < 0 || !v8_read_string(v8, string, 0, count, units))
		return false;
	for (int64_t i = 0; i < count && used + longest < size; i++) {
		uint32_t point = units[i];

		if (point >> 10 == 0xd800 >> 10 && i + 1 < count && units[i + 1] >> 10 == 0xdc00 >> 10)
			point = 0x10000 + ((point & 0x3ff) << 10 | (units[++i] & 0x3ff));
		used += put_utf8(out + used, point);
	}
	out[used] = '\0';
	return true;
}
