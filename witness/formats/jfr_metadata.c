/* The metadata is a tree of elements with attributes, in which `class` elements hold `field` elements. */
#include "common/text.h"
#include "witness/formats/jfr_chunk.h"

#define ELEMENT_DEPTH_MAX 16
#define ID_DIGITS_MAX 19
#define CORRUPT "its metadata is corrupt"

static const char *const field_names[JFR_NAME_COUNT] = {
	[JFR_OTHER] = "",
	[JFR_ALLOCATION_SIZE] = "allocationSize",
	[JFR_CONTEXT_ID] = "contextId",
	[JFR_DURATION] = "duration",
	[JFR_FRAMES] = "frames",
	[JFR_ID] = "id",
	[JFR_LINE_NUMBER] = "lineNumber",
	[JFR_METHOD] = "method",
	[JFR_NAME] = "name",
	[JFR_SAMPLES] = "samples",
	[JFR_SAMPLES_COUNT] = "samplesCount",
	[JFR_SIZE] = "size",
	[JFR_SPAN_ID] = "spanId",
	[JFR_SPAN_NAME] = "spanName",
	[JFR_STACK_TRACE] = "stackTrace",
	[JFR_STATE] = "state",
	[JFR_STRING] = "string",
	[JFR_TLAB_SIZE] = "tlabSize",
	[JFR_TRUNCATED] = "truncated",
	[JFR_TYPE] = "type",
	[JFR_VALUE] = "value",
	[JFR_WEIGHT] = "weight",
};

static const struct {
	const char *name;
	enum jfr_encoding encoding;
} primitives[] = {
	{ "boolean", JFR_AS_BYTE }, { "byte", JFR_AS_BYTE },	 { "char", JFR_AS_VARINT },
	{ "short", JFR_AS_VARINT }, { "int", JFR_AS_VARINT },	 { "long", JFR_AS_VARINT },
	{ "float", JFR_AS_FLOAT },  { "double", JFR_AS_DOUBLE }, { "java.lang.String", JFR_AS_STRING },
};

struct parser {
	struct jfr_chunk *chunk;
	struct reader *in;
	vec_of(uint32_t) strings;	/* from the file's numbers to the chunk's texts */
	vec_of(int64_t) field_type_ids; /* a field may name a type that comes later */
};

struct attributes {
	uint32_t name;
	int64_t id, class_id;
	bool pooled, array;
};

static bool is_sound(struct parser *parser)
{
	return parser->in->failed ? jfr_fail(parser->chunk, CORRUPT) : !parser->chunk->fault;
}

static uint32_t read_text_id(struct parser *parser)
{
	uint64_t index = jfr_varint(parser->in);

	if (index < parser->strings.count)
		return parser->strings.items[index];
	jfr_fail(parser->chunk, CORRUPT);
	return 0;
}

static const char *text_of(const struct parser *parser, uint32_t id)
{
	return intern_key(&parser->chunk->texts, id);
}

static void read_strings(struct parser *parser)
{
	auto_buffer struct buffer text = {};

	for (uint64_t left = jfr_varint(parser->in); is_sound(parser) && left; left--) {
		jfr_read_string(parser->chunk, parser->in, &text);

		int id = intern_add(&parser->chunk->texts, text.items, text.count);

		if (id < 0 || vec_push(&parser->strings, id) < 0)
			jfr_fail(parser->chunk, "out of memory");
	}
	if (parser->strings.count == 0)
		jfr_fail(parser->chunk, CORRUPT);
}

static int64_t type_id_in(const char *text)
{
	int64_t id;

	if (strnlen(text, ID_DIGITS_MAX + 1) > ID_DIGITS_MAX || text_to_integer(text, 0, INT64_MAX, &id) < 0)
		return -1;
	return id;
}

static struct attributes read_attributes(struct parser *parser)
{
	struct attributes found = { .id = -1, .class_id = -1 };

	for (uint64_t left = jfr_varint(parser->in); is_sound(parser) && left; left--) {
		const char *key = text_of(parser, read_text_id(parser));
		uint32_t value = read_text_id(parser);

		if (equals(key, "name"))
			found.name = value;
		else if (equals(key, "id"))
			found.id = type_id_in(text_of(parser, value));
		else if (equals(key, "class"))
			found.class_id = type_id_in(text_of(parser, value));
		else if (equals(key, "constantPool"))
			found.pooled = equals(text_of(parser, value), "true");
		else if (equals(key, "dimension"))
			found.array = !equals(text_of(parser, value), "0");
	}
	return found;
}

static void add_type(struct parser *parser, const struct attributes *attributes)
{
	struct jfr_chunk *chunk = parser->chunk;
	struct jfr_type type = { .name = attributes->name, .first_field = chunk->fields.count };

	for (size_t i = 0; i < ARRAY_SIZE(primitives); i++)
		if (equals(text_of(parser, type.name), primitives[i].name))
			type.encoding = primitives[i].encoding;
	if (attributes->id < 0 || jfr_find_type(chunk, attributes->id) >= 0)
		jfr_fail(chunk, CORRUPT);
	else if (vec_push(&chunk->types, type) < 0 ||
		 intern_add(&chunk->type_ids, &attributes->id, sizeof(attributes->id)) < 0)
		jfr_fail(chunk, "out of memory");
}

static void add_field(struct parser *parser, const struct attributes *attributes)
{
	struct jfr_chunk *chunk = parser->chunk;
	struct jfr_field field = { .pooled = attributes->pooled, .array = attributes->array };

	for (enum jfr_name name = 0; name < JFR_NAME_COUNT; name++)
		if (equals(text_of(parser, attributes->name), field_names[name]))
			field.name = name;
	if (vec_push(&chunk->fields, field) < 0 ||
	    vec_push(&parser->field_type_ids, attributes->class_id) < 0)
		jfr_fail(chunk, "out of memory");
	else
		chunk->types.items[chunk->types.count - 1].field_count++;
}

static void read_element(struct parser *parser, const char *parent, unsigned int depth)
{
	const char *name = text_of(parser, read_text_id(parser));
	struct attributes attributes = read_attributes(parser);

	if (depth > ELEMENT_DEPTH_MAX)
		jfr_fail(parser->chunk, CORRUPT);
	else if (equals(name, "class"))
		add_type(parser, &attributes);
	else if (equals(name, "field") && equals(parent, "class"))
		add_field(parser, &attributes);
	for (uint64_t left = jfr_varint(parser->in); is_sound(parser) && left; left--)
		read_element(parser, name, depth + 1);
}

void jfr_read_metadata(struct jfr_chunk *chunk, struct reader *in)
{
	struct parser parser = { chunk, in };

	jfr_varint(in); /* start */
	jfr_varint(in); /* duration */
	jfr_varint(in); /* revision */
	read_strings(&parser);
	if (!chunk->fault)
		read_element(&parser, "", 0);
	for (size_t i = 0; i < parser.field_type_ids.count && !chunk->fault; i++) {
		int type = jfr_find_type(chunk, parser.field_type_ids.items[i]);

		if (type < 0)
			jfr_fail(chunk, "a field has a type that the metadata lacks");
		chunk->fields.items[i].type = type;
	}
	vec_free(&parser.strings);
	vec_free(&parser.field_type_ids);
}
