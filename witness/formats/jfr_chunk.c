#include "witness/formats/jfr_chunk.h"

#include <endian.h>

#define HEADER_SIZE 68
#define SUPPORTED_MAJOR 2
#define FLAG_VARINTS 1
#define METADATA_EVENT 0
#define POOL_EVENT 1
#define NESTING_MAX 16
#define STEPS_PER_BYTE 32

enum string_tag {
	STRING_NULL,
	STRING_EMPTY,
	STRING_POOLED,
	STRING_UTF8,
	STRING_UTF16,
	STRING_LATIN1
};

struct constant_key {
	uint64_t type, key;
};

bool jfr_fail(struct jfr_chunk *chunk, const char *fault)
{
	chunk->fault = chunk->fault ?: fault;
	return false;
}

static bool spend(struct jfr_chunk *chunk, const struct reader *in, size_t steps)
{
	if (in->failed)
		return jfr_fail(chunk, "a value runs past the end of its event");
	if (steps > chunk->steps_left)
		return jfr_fail(chunk, "its values stand for far more data than it holds");
	chunk->steps_left -= steps;
	return !chunk->fault;
}

static struct reader reader_at(const struct jfr_chunk *chunk, const uint8_t *at)
{
	return reader_over(at, chunk->end - at);
}

/* Unlike protobuf's, the ninth byte gives all eight bits. */
uint64_t jfr_varint(struct reader *in)
{
	uint64_t value = 0;

	for (unsigned int shift = 0; shift < 56; shift += 7) {
		uint8_t byte = reader_u8(in);

		value |= (uint64_t)(byte & 0x7f) << shift;
		if (!(byte & 0x80))
			return value;
	}
	return value | (uint64_t)reader_u8(in) << 56;
}

static const uint8_t *find_constant(const struct jfr_chunk *chunk, size_t type, uint64_t key)
{
	int id = intern_find(&chunk->constant_keys, &(struct constant_key){ type, key },
			     sizeof(struct constant_key));

	return id < 0 ? NULL : chunk->constants.items[id];
}

static int append_utf8(struct buffer *out, uint32_t code)
{
	size_t extra = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
	uint8_t bytes[4] = { (extra ? 0xff80U >> extra : 0) | code >> (6 * extra) };

	for (size_t i = 1; i <= extra; i++)
		bytes[i] = 0x80 | (code >> (6 * (extra - i)) & 0x3f);
	return buffer_append(out, bytes, extra + 1);
}

static void read_characters(struct jfr_chunk *chunk, struct reader *in, enum string_tag tag,
			    struct buffer *out)
{
	uint32_t previous = 0;

	for (uint64_t left = jfr_varint(in); left && spend(chunk, in, 1); left--) {
		uint32_t code = tag == STRING_LATIN1 ? reader_u8(in) : (uint16_t)jfr_varint(in);

		if (!out)
			continue;
		if ((previous & ~0x3ffU) == 0xd800 && (code & ~0x3ffU) == 0xdc00) {
			out->count -= 3; /* the first half of the pair */
			code = 0x10000 + ((previous & 0x3ff) << 10 | (code & 0x3ff));
		}
		if (append_utf8(out, code) < 0)
			jfr_fail(chunk, "out of memory");
		previous = code;
	}
}

static void read_bytes(struct jfr_chunk *chunk, struct reader *in, struct buffer *out)
{
	uint64_t length = jfr_varint(in);
	const uint8_t *bytes = reader_take(in, length);

	if (out && spend(chunk, in, length / sizeof(uint64_t)) && buffer_append(out, bytes, length) < 0)
		jfr_fail(chunk, "out of memory");
}

void jfr_read_string(struct jfr_chunk *chunk, struct reader *in, struct buffer *out)
{
	enum string_tag tag = reader_u8(in);

	if (out)
		out->count = 0;
	if (tag == STRING_POOLED)
		jfr_varint(in);
	else if (tag == STRING_UTF8)
		read_bytes(chunk, in, out);
	else if (tag == STRING_UTF16 || tag == STRING_LATIN1)
		read_characters(chunk, in, tag, out);
	else if (tag != STRING_NULL && tag != STRING_EMPTY)
		jfr_fail(chunk, "a string has an unknown encoding");
	if (out && vec_reserve(out, 1) < 0)
		jfr_fail(chunk, "out of memory");
	else if (out)
		out->items[out->count] = '\0';
}

static void skip_value(struct jfr_chunk *chunk, struct reader *in, size_t type, unsigned int depth);

static void skip_field(struct jfr_chunk *chunk, struct reader *in, const struct jfr_field *field,
		       unsigned int depth)
{
	for (uint64_t left = field->array ? jfr_varint(in) : 1; spend(chunk, in, 1) && left; left--) {
		if (field->pooled || chunk->types.items[field->type].encoding == JFR_AS_VARINT)
			jfr_varint(in);
		else
			skip_value(chunk, in, field->type, depth + 1);
	}
}

static void skip_value(struct jfr_chunk *chunk, struct reader *in, size_t type, unsigned int depth)
{
	static const size_t fixed_sizes[] = { [JFR_AS_BYTE] = 1, [JFR_AS_FLOAT] = 4, [JFR_AS_DOUBLE] = 8 };
	const struct jfr_type *layout = &chunk->types.items[type];

	if (depth > NESTING_MAX)
		jfr_fail(chunk, "its types nest too deeply");
	else if (layout->encoding == JFR_AS_VARINT)
		jfr_varint(in);
	else if (layout->encoding == JFR_AS_STRING)
		jfr_read_string(chunk, in, NULL);
	else if (layout->encoding != JFR_AS_FIELDS)
		reader_take(in, fixed_sizes[layout->encoding]);
	else
		for (size_t i = 0; i < layout->field_count && !chunk->fault; i++)
			skip_field(chunk, in, &chunk->fields.items[layout->first_field + i], depth);
}

void jfr_read_object(struct jfr_chunk *chunk, struct reader *in, size_t type, struct jfr_object *ret)
{
	const struct jfr_type *layout = &chunk->types.items[type];

	*ret = (struct jfr_object){};
	spend(chunk, in, 1);
	for (size_t i = 0; i < layout->field_count && !chunk->fault; i++) {
		const struct jfr_field *field = &chunk->fields.items[layout->first_field + i];

		if (field->name != JFR_OTHER)
			ret->values[field->name] = (struct jfr_value){ field, in->at };
		skip_field(chunk, in, field, 0);
	}
}

uint64_t jfr_number(const struct jfr_chunk *chunk, struct jfr_value value)
{
	if (!value.field)
		return 0;

	struct reader in = reader_at(chunk, value.at);

	return jfr_varint(&in);
}

const uint8_t *jfr_locate(const struct jfr_chunk *chunk, struct jfr_value value)
{
	if (!value.field || value.field->array || chunk->fault)
		return NULL;
	return value.field->pooled ? find_constant(chunk, value.field->type, jfr_number(chunk, value))
				   : value.at;
}

void jfr_object(struct jfr_chunk *chunk, struct jfr_value value, struct jfr_object *ret)
{
	const uint8_t *at = jfr_locate(chunk, value);

	if (!at) {
		*ret = (struct jfr_object){};
		return;
	}

	struct reader in = reader_at(chunk, at);

	jfr_read_object(chunk, &in, value.field->type, ret);
}

const char *jfr_text(struct jfr_chunk *chunk, struct jfr_value value, struct buffer *out)
{
	for (int hops = 0; value.field && chunk->types.items[value.field->type].encoding != JFR_AS_STRING;
	     hops++) {
		struct jfr_object wrapper;

		if (hops == NESTING_MAX)
			return "";
		jfr_object(chunk, value, &wrapper);
		value = wrapper.values[wrapper.values[JFR_STRING].field ? JFR_STRING : JFR_NAME];
	}

	const uint8_t *at = jfr_locate(chunk, value);

	if (at && at < chunk->end && *at == STRING_POOLED)
		at = find_constant(chunk, value.field->type,
				   jfr_number(chunk, (struct jfr_value){ value.field, at + 1 }));
	if (!at)
		return "";

	struct reader in = reader_at(chunk, at);

	jfr_read_string(chunk, &in, out);
	return chunk->fault ? "" : (const char *)out->items;
}

uint64_t jfr_array(const struct jfr_chunk *chunk, struct jfr_value value, struct reader *ret_items)
{
	if (!value.field || !value.field->array || value.field->pooled)
		return 0;
	*ret_items = reader_at(chunk, value.at);
	return jfr_varint(ret_items);
}

int jfr_find_type(const struct jfr_chunk *chunk, uint64_t id)
{
	return intern_find(&chunk->type_ids, &id, sizeof(id));
}

const char *jfr_type_name(const struct jfr_chunk *chunk, size_t type)
{
	return intern_key(&chunk->texts, chunk->types.items[type].name);
}

struct reader jfr_events(const struct jfr_chunk *chunk)
{
	return reader_at(chunk, chunk->start + HEADER_SIZE);
}

bool jfr_next_event(struct jfr_chunk *chunk, struct reader *events, struct jfr_event *ret)
{
	if (chunk->fault || reader_left(events) == 0)
		return false;

	struct reader peek = *events;
	uint64_t size = jfr_varint(&peek);
	const uint8_t *bytes = reader_take(events, size);

	ret->body = reader_over(bytes, bytes ? size : 0);
	jfr_varint(&ret->body);
	ret->type_id = jfr_varint(&ret->body);
	return !ret->body.failed || jfr_fail(chunk, "an event has an impossible size");
}

static void read_pool(struct jfr_chunk *chunk, struct reader *in)
{
	int type = jfr_find_type(chunk, jfr_varint(in));

	if (type < 0) {
		jfr_fail(chunk, "a constant pool has a type that the metadata lacks");
		return;
	}
	for (uint64_t left = jfr_varint(in); spend(chunk, in, 1) && left; left--) {
		struct constant_key key = { type, jfr_varint(in) };
		int id = intern_add(&chunk->constant_keys, &key, sizeof(key));

		if (id < 0 ||
		    ((size_t)id == chunk->constants.count && vec_push(&chunk->constants, in->at) < 0))
			jfr_fail(chunk, "out of memory");
		skip_value(chunk, in, type, 0);
	}
}

static void read_pools(struct jfr_chunk *chunk)
{
	struct reader events = jfr_events(chunk);

	for (struct jfr_event event; jfr_next_event(chunk, &events, &event);) {
		if (event.type_id != POOL_EVENT)
			continue;
		jfr_varint(&event.body); /* start */
		jfr_varint(&event.body); /* duration */
		jfr_varint(&event.body); /* the way to the previous pool event, which this walk has seen */
		reader_take(&event.body, 1); /* flags */
		for (uint64_t left = jfr_varint(&event.body); spend(chunk, &event.body, 1) && left; left--)
			read_pool(chunk, &event.body);
	}
}

/* Returns the offset of the metadata. */
static uint64_t read_header(struct jfr_chunk *chunk, struct reader *file)
{
	struct reader in = *file;
	const uint8_t *magic = reader_take(&in, sizeof(JFR_MAGIC));
	uint32_t major = be32toh(reader_u32(&in)) >> 16;
	uint64_t size = be64toh(reader_u64(&in)), pools = be64toh(reader_u64(&in));
	uint64_t metadata = be64toh(reader_u64(&in));

	chunk->start_ns = be64toh(reader_u64(&in));
	chunk->duration_ns = be64toh(reader_u64(&in));
	reader_u64(&in); /* the start in ticks */
	chunk->ticks_per_sec = be64toh(reader_u64(&in));

	uint32_t flags = be32toh(reader_u32(&in));

	chunk->start = reader_take(file, size);
	if (magic && memcmp(magic, JFR_MAGIC, sizeof(JFR_MAGIC)) != 0)
		jfr_fail(chunk, "it does not start as a chunk does");
	else if (!in.failed && (major != SUPPORTED_MAJOR || !(flags & FLAG_VARINTS)))
		jfr_fail(chunk,
			 "only version 2 with compressed integers can be read, as JDK 11 and later write it");
	else if (in.failed || !chunk->start)
		jfr_fail(chunk, "the file is cut short");
	else if (!pools || !metadata)
		jfr_fail(chunk, "the recording was not finished");
	else if (metadata < HEADER_SIZE || metadata >= size || chunk->ticks_per_sec == 0)
		jfr_fail(chunk, "its header is corrupt");
	chunk->end = file->at;
	chunk->steps_left = size * STEPS_PER_BYTE;
	return metadata;
}

void jfr_chunk_open(struct jfr_chunk *chunk, struct reader *file)
{
	uint64_t metadata_offset = read_header(chunk, file);

	if (chunk->fault)
		return;

	struct reader in = reader_at(chunk, chunk->start + metadata_offset);
	struct jfr_event metadata;

	if (jfr_next_event(chunk, &in, &metadata) && metadata.type_id == METADATA_EVENT)
		jfr_read_metadata(chunk, &metadata.body);
	else
		jfr_fail(chunk, "its metadata is missing");
	read_pools(chunk);
}

void jfr_chunk_free(struct jfr_chunk *chunk)
{
	intern_free(&chunk->texts);
	intern_free(&chunk->type_ids);
	intern_free(&chunk->constant_keys);
	vec_free(&chunk->types);
	vec_free(&chunk->fields);
	vec_free(&chunk->constants);
}
