#include "witness/formats/message_json.h"

#include <ctype.h>
#include <inttypes.h>
#include <sodium.h>
#include <stdio.h>

#include "common/json_text.h"
#include "common/meter.h"

#define NAME_SIZE 64
/* The parser takes about VALUE_SIZE bytes for each, before any limit of ours can act. */
#define VALUES_MAX 1000000
#define VALUE_SIZE 100

struct parser {
	struct arena *arena;
	struct error *error;
};

/* The kinds of field that our schemas use. */
static size_t size_of(const ProtobufCFieldDescriptor *field)
{
	switch (field->type) {
	case PROTOBUF_C_TYPE_INT32:
	case PROTOBUF_C_TYPE_ENUM:
	case PROTOBUF_C_TYPE_BOOL:
		return sizeof(int32_t);
	case PROTOBUF_C_TYPE_BYTES:
		return sizeof(ProtobufCBinaryData);
	default:
		return sizeof(int64_t);
	}
}

static const char *camel_case(const char *name, char out[NAME_SIZE])
{
	size_t length = 0;

	for (const char *at = name; *at && length < NAME_SIZE - 1; at++)
		if (*at != '_')
			out[length++] = at > name && at[-1] == '_' ? toupper(*at) : *at;
	out[length] = '\0';
	return out;
}

static int wrong(struct parser *parser, const ProtobufCFieldDescriptor *field, const char *expected)
{
	return error_set(parser->error, -EBADMSG, "the JSON field %s must be %s",
			 camel_case(field->name, (char[NAME_SIZE]){}), expected);
}

/* A number, or one in quotes, as 64-bit ones usually are. */
static bool read_integer(const json_t *in, int64_t *ret)
{
	const char *text = json_string_value(in);
	double real = json_real_value(in);
	char *end;

	if (json_is_integer(in)) {
		*ret = json_integer_value(in);
		return true;
	}
	if (json_is_real(in)) {
		*ret = real > -0x1p63 && real < 0x1p63 ? (int64_t)real : 0;
		return (double)*ret == real;
	}
	if (!text || !*text)
		return false;
	errno = 0;
	*ret = *text == '-' ? strtoll(text, &end, 10) : (int64_t)strtoull(text, &end, 10);
	return !*end && !errno;
}

static int read_number(struct parser *parser, const ProtobufCFieldDescriptor *field, const json_t *in,
		       void *out)
{
	const ProtobufCEnumValue *named = field->type == PROTOBUF_C_TYPE_ENUM && json_is_string(in)
						  ? protobuf_c_enum_descriptor_get_value_by_name(
							    field->descriptor, json_string_value(in))
						  : NULL;
	int64_t number = named ? named->value : json_is_true(in);

	if (field->type == PROTOBUF_C_TYPE_BOOL ? !json_is_boolean(in) : !named && !read_integer(in, &number))
		return wrong(parser, field,
			     field->type == PROTOBUF_C_TYPE_BOOL   ? "true or false"
			     : field->type == PROTOBUF_C_TYPE_ENUM ? "one of its known values"
								   : "a whole number");
	if (size_of(field) == sizeof(int32_t) && number != (int32_t)number)
		return wrong(parser, field, "a number of 32 bits");
	memcpy(out, &number, size_of(field));
	return 0;
}

static int read_real(struct parser *parser, const ProtobufCFieldDescriptor *field, const json_t *in,
		     double *out)
{
	char *end = NULL;

	*out = json_is_string(in) ? strtod(json_string_value(in), &end) : json_number_value(in);
	return json_is_number(in) || (end && !*end) ? 0 : wrong(parser, field, "a number");
}

/* Base64 of either alphabet. OTLP departs from the rule, and writes the ids of traces and spans in hex. */
static int read_bytes(struct parser *parser, const ProtobufCFieldDescriptor *field, const char *text,
		      ProtobufCBinaryData *out)
{
	size_t length = strlen(text);
	bool is_hex = ends_with(field->name, "_id") && (length == 16 || length == 32);
	int variant = strpbrk(text, "-_") ? sodium_base64_VARIANT_URLSAFE_NO_PADDING
					  : sodium_base64_VARIANT_ORIGINAL_NO_PADDING;

	out->data = arena_allocate(parser->arena, length);
	if (!out->data)
		return -EFBIG;
	if (is_hex ? sodium_hex2bin(out->data, length, text, length, NULL, &out->len, NULL)
		   : sodium_base642bin(out->data, length, text, length, "=\r\n", &out->len, NULL, variant))
		return wrong(parser, field, is_hex ? "hex" : "base64");
	return 0;
}

static int read_text(struct parser *parser, const ProtobufCFieldDescriptor *field, const json_t *in,
		     void *out)
{
	if (!json_is_string(in))
		return wrong(parser, field, "a string");
	if (field->type == PROTOBUF_C_TYPE_BYTES)
		return read_bytes(parser, field, json_string_value(in), out);

	char *copy = *(char **)out = arena_allocate(parser->arena, json_string_length(in) + 1);

	if (!copy)
		return -EFBIG;
	memcpy(copy, json_string_value(in), json_string_length(in) + 1);
	return 0;
}

static int read_message(struct parser *parser, const ProtobufCMessageDescriptor *type, const json_t *in,
			void **ret);

static int read_value(struct parser *parser, const ProtobufCFieldDescriptor *field, const json_t *in,
		      void *out)
{
	switch (field->type) {
	case PROTOBUF_C_TYPE_MESSAGE:
		return json_is_object(in) ? read_message(parser, field->descriptor, in, out)
					  : wrong(parser, field, "an object");
	case PROTOBUF_C_TYPE_STRING:
	case PROTOBUF_C_TYPE_BYTES:
		return read_text(parser, field, in, out);
	case PROTOBUF_C_TYPE_DOUBLE:
		return read_real(parser, field, in, out);
	default:
		return read_number(parser, field, in, out);
	}
}

static int read_field(struct parser *parser, const ProtobufCFieldDescriptor *field, const json_t *in,
		      char *message)
{
	if (field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF)
		*(uint32_t *)(message + field->quantifier_offset) = field->id;
	if (field->label != PROTOBUF_C_LABEL_REPEATED)
		return read_value(parser, field, in, message + field->offset);
	if (!json_is_array(in))
		return wrong(parser, field, "an array");

	char *items = arena_allocate(parser->arena, json_array_size(in) * size_of(field));
	int result = items ? 0 : -EFBIG;

	*(void **)(message + field->offset) = items;
	*(size_t *)(message + field->quantifier_offset) = json_array_size(in);
	for (size_t i = 0; result == 0 && i < json_array_size(in); i++)
		result = read_value(parser, field, json_array_get(in, i), items + i * size_of(field));
	return result;
}

static int read_message(struct parser *parser, const ProtobufCMessageDescriptor *type, const json_t *in,
			void **ret)
{
	char *message = *ret = arena_allocate(parser->arena, type->sizeof_message), name[NAME_SIZE];
	int result = 0;

	if (!message)
		return -EFBIG;
	protobuf_c_message_init(type, message);
	for (size_t i = 0; result == 0 && i < type->n_fields; i++) {
		const ProtobufCFieldDescriptor *field = &type->fields[i];
		const json_t *value = json_object_get(in, camel_case(field->name, name))
					      ?: json_object_get(in, field->name);

		if (value && !json_is_null(value))
			result = read_field(parser, field, value, message);
	}
	return result;
}

static size_t count_values(const char *text, size_t size)
{
	size_t count = 0;

	for (size_t i = 0; i < size; i++)
		count += (text[i] == ',') + (text[i] == '[') + 2 * (text[i] == '{');
	return count;
}

int message_from_json(struct arena *arena, const ProtobufCMessageDescriptor *type, const void *text,
		      size_t size, void **ret, struct error *error)
{
	size_t count = count_values(text, size);
	json_error_t fault = {};

	if (count > VALUES_MAX)
		return error_set(error, -EFBIG,
				 "the JSON has more than the limit of %d values; send protobuf", VALUES_MAX);
	meter_note(size + count * VALUE_SIZE);

	auto_json json_t *root = size ? json_loadb(text, size, 0, &fault) : json_object();

	if (!root)
		return error_set(error, -EBADMSG, "the body is not JSON: %s, at byte %d", fault.text,
				 fault.position);
	if (!json_is_object(root))
		return error_set(error, -EBADMSG, "the body is not a JSON object");

	int result = read_message(&(struct parser){ arena, error }, type, root, ret);

	return result == -EFBIG
		       ? error_set(error, result, "the JSON decodes to more than the limit of %zu MiB",
				   arena->limit / MIB)
		       : result;
}

static void write_string(const char *text, size_t length, FILE *out)
{
	fputc_unlocked('"', out);
	for (size_t i = 0; i < length; i++) {
		if ((unsigned char)text[i] < ' ' || text[i] == '"' || text[i] == '\\')
			fprintf(out, "\\u%04x", text[i]);
		else
			fputc_unlocked(text[i], out);
	}
	fputc_unlocked('"', out);
}

static void write_message(const ProtobufCMessage *message, FILE *out);

static void write_value(const ProtobufCFieldDescriptor *field, const void *value, FILE *out)
{
	const ProtobufCBinaryData *bytes = value;

	switch (field->type) {
	case PROTOBUF_C_TYPE_MESSAGE:
		write_message(*(ProtobufCMessage *const *)value, out);
		break;
	case PROTOBUF_C_TYPE_STRING:
		write_string(*(char *const *)value, strlen(*(char *const *)value), out);
		break;
	case PROTOBUF_C_TYPE_BYTES:
		write_string((const char *)bytes->data, bytes->len, out);
		break;
	case PROTOBUF_C_TYPE_DOUBLE:
		fprintf(out, "%.17g", *(const double *)value);
		break;
	case PROTOBUF_C_TYPE_BOOL:
		fputs(*(const protobuf_c_boolean *)value ? "true" : "false", out);
		break;
	case PROTOBUF_C_TYPE_INT32:
	case PROTOBUF_C_TYPE_ENUM:
		fprintf(out, "%" PRId32, *(const int32_t *)value);
		break;
	default:
		fprintf(out, field->type == PROTOBUF_C_TYPE_INT64 ? "\"%" PRId64 "\"" : "\"%" PRIu64 "\"",
			*(const int64_t *)value);
	}
}

static bool is_unset(const ProtobufCFieldDescriptor *field, const void *value)
{
	if (field->type == PROTOBUF_C_TYPE_STRING)
		return !**(char *const *)value;
	return field->type == PROTOBUF_C_TYPE_MESSAGE && !*(void *const *)value;
}

/* Zeros and empty arrays are written too. Any reader takes them, and a script need not test for them. */
static void write_message(const ProtobufCMessage *message, FILE *out)
{
	const char *base = (const char *)message, *separator = "";
	char name[NAME_SIZE];

	fputc_unlocked('{', out);
	for (size_t i = 0; i < message->descriptor->n_fields; i++) {
		const ProtobufCFieldDescriptor *field = &message->descriptor->fields[i];
		const char *value = base + field->offset;
		bool repeated = field->label == PROTOBUF_C_LABEL_REPEATED;
		size_t count = repeated ? *(const size_t *)(base + field->quantifier_offset) : 1;

		if (!repeated && is_unset(field, value))
			continue;
		fprintf(out, "%s\"%s\":%s", separator, camel_case(field->name, name), repeated ? "[" : "");
		value = repeated ? *(const char *const *)value : value;
		for (size_t item = 0; item < count; item++) {
			fputs_unlocked(item ? "," : "", out);
			write_value(field, value + item * size_of(field), out);
		}
		fputs_unlocked(repeated ? "]" : "", out);
		separator = ",";
	}
	fputc_unlocked('}', out);
}

static ssize_t append(void *buffer, const char *bytes, size_t size)
{
	return buffer_append(buffer, bytes, size) < 0 ? 0 : (ssize_t)size;
}

int message_to_json(const ProtobufCMessage *message, struct buffer *out)
{
	FILE *stream = fopencookie(out, "w", (cookie_io_functions_t){ .write = append });

	if (!stream)
		return -ENOMEM;
	write_message(message, stream);

	bool failed = ferror(stream);

	return fclose(stream) != 0 || failed ? -ENOMEM : 0;
}
