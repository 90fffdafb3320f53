#include "witness/hub/profiles/connect.h"

#include "common/gzip.h"
#include "common/protobuf.h"
#include "witness/formats/message_json.h"

#define JSON_TYPE "application/json"
#define COMPRESSED_SIZE_MIN (4 * KIB)
#define CONVERTED_SIZE_MAX (96 * MIB)

static const char *content_type(const struct call *call)
{
	static const char *const known[] = { "application/proto", "application/x-protobuf",
					     "application/protobuf", JSON_TYPE };
	const char *header = call_header(call, "Content-Type") ?: "";
	size_t length = strcspn(header, "; ");

	for (size_t i = 0; i < ARRAY_SIZE(known); i++)
		if (strlen(known[i]) == length && strncasecmp(header, known[i], length) == 0)
			return known[i];
	return NULL;
}

static bool is_json(const struct call *call)
{
	return equals(content_type(call) ?: "", JSON_TYPE);
}

int connect_check_encoding(const struct call *call, struct error *error)
{
	const char *encoding = call_header(call, "Content-Encoding") ?: "";

	if (*encoding && strcasecmp(encoding, "gzip") != 0 && strcasecmp(encoding, "identity") != 0)
		return error_set(error, -EMEDIUMTYPE, "the only Content-Encoding is gzip, not '%.40s'",
				 encoding);
	return 0;
}

int connect_read(const struct call *call, struct reader body, struct arena *arena,
		 const ProtobufCMessageDescriptor *type, void **ret, struct error *error)
{
	if (!content_type(call))
		return error_set(
			error, -EMEDIUMTYPE,
			"the Content-Type must be application/proto, application/x-protobuf or " JSON_TYPE);
	if (is_json(call))
		return message_from_json(arena, type, body.at, reader_left(&body), ret, error);

	void *message = arena_unpack(arena, type, body.at, reader_left(&body));

	if (arena->exhausted)
		return error_set(error, -EFBIG, "the message decodes to more than the limit of %zu MiB",
				 arena->limit / MIB);
	if (!message)
		return error_set(error, -EBADMSG,
				 "the body is cut short, corrupt, or not this route's protobuf message");
	*ret = message;
	return 0;
}

static int reply(struct call *call, struct buffer *body, struct error *error)
{
	auto_buffer struct buffer packed = {};

	if (body->count < COMPRESSED_SIZE_MIN || !strstr(call_header(call, "Accept-Encoding") ?: "", "gzip"))
		return call_reply_buffer(call, 200, content_type(call), body, error);
	if (gzip_compress(body->items, body->count, &packed) < 0)
		return error_set(error, -ENOMEM, "out of memory");

	int result = call_reply_buffer(call, 200, content_type(call), &packed, error);

	call_add_header(call, "Content-Encoding", "gzip");
	return result;
}

int connect_reply(struct call *call, const ProtobufCMessage *message, struct error *error)
{
	auto_buffer struct buffer body = {};

	if ((is_json(call) ? message_to_json : protobuf_append)(message, &body) < 0)
		return error_set(error, -ENOMEM, "out of memory");
	return reply(call, &body, error);
}

int connect_reply_packed(struct call *call, const ProtobufCMessageDescriptor *type, struct buffer *packed,
			 struct error *error)
{
	if (!is_json(call))
		return reply(call, packed, error);

	auto_arena struct arena arena = { CONVERTED_SIZE_MAX };
	const ProtobufCMessage *message = arena_unpack(&arena, type, packed->items, packed->count);

	if (!message)
		return error_set(error, -E2BIG,
				 "the reply is too large for JSON; ask for protobuf, or set maxNodes");
	vec_free(packed);
	return connect_reply(call, message, error);
}
