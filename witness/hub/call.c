/* What a handler reads from a call, and how it replies. */
#include <microhttpd.h>

#include "common/json_text.h"
#include "common/text.h"
#include "witness/hub/route.h"
#include "witness/log.h"

/* The codes are those of the Connect protocol, which Pyroscope's clients speak. */
static const struct failure {
	int errnos[4];
	unsigned int status;
	const char *code;
} failures[] = {
	{ { EINVAL, EBADMSG, ERANGE, EPROTONOSUPPORT }, MHD_HTTP_BAD_REQUEST, "invalid_argument" },
	{ { EKEYREJECTED }, MHD_HTTP_UNAUTHORIZED, "unauthenticated" },
	{ { EPERM }, MHD_HTTP_FORBIDDEN, "permission_denied" },
	{ { ENOENT }, MHD_HTTP_NOT_FOUND, "not_found" },
	{ { EOPNOTSUPP }, MHD_HTTP_METHOD_NOT_ALLOWED, "unimplemented" },
	{ { EEXIST }, MHD_HTTP_CONFLICT, "already_exists" },
	{ { EFBIG, E2BIG }, MHD_HTTP_CONTENT_TOO_LARGE, "resource_exhausted" },
	{ { EMEDIUMTYPE }, MHD_HTTP_UNSUPPORTED_MEDIA_TYPE, "invalid_argument" },
	{ { EDQUOT }, MHD_HTTP_TOO_MANY_REQUESTS, "resource_exhausted" },
	{ { ENOSYS }, MHD_HTTP_NOT_IMPLEMENTED, "unimplemented" },
	{ { EAGAIN }, MHD_HTTP_SERVICE_UNAVAILABLE, "unavailable" },
};

const char *call_header(const struct call *call, const char *name)
{
	return MHD_lookup_connection_value(call->connection, MHD_HEADER_KIND, name);
}

const char *call_query(const struct call *call, const char *name)
{
	return MHD_lookup_connection_value(call->connection, MHD_GET_ARGUMENT_KIND, name);
}

int call_query_integer(const struct call *call, const char *name, int64_t lowest, int64_t highest,
		       int64_t *value, struct error *error)
{
	const char *text = call_query(call, name);

	if (text && text_to_integer(text, lowest, highest, value) < 0)
		return error_set(error, -EINVAL, "%s must be a whole number from %lld to %lld", name,
				 (long long)lowest, (long long)highest);
	return 0;
}

int call_json_body(const struct call *call, const char *const *fields, json_t **ret, struct error *error)
{
	auto_json json_t *body = NULL;
	const char *name;
	json_t *value;
	void *next;
	int result = json_text_parse(&call->body, &body, error);

	if (result == -ENODATA)
		return error_set(error, -EINVAL, "the body is empty");
	if (result < 0 || (fields && json_text_check_keys(body, fields, error) < 0))
		return error_set(error, -EINVAL, "the body: %s", error->text);
	json_object_foreach_safe(body, next, name, value)
		if (json_is_null(value))
			json_object_del(body, name);
	*ret = take_pointer(body);
	return 0;
}

int call_required_text(const json_t *body, const char *name, const char **ret, struct error *error)
{
	const char *text = "";
	int result = json_text_string(body, name, &text, error);

	if (result == 0 && !*text)
		return error_set(error, -EINVAL, "\"%s\" is required", name);
	if (result == 0)
		*ret = text;
	return result;
}

int call_reply_buffer(struct call *call, unsigned int status, const char *content_type, struct buffer *buffer,
		      struct error *error)
{
	struct MHD_Response *response =
		MHD_create_response_from_buffer_with_free_callback(buffer->count, buffer->items, free);

	if (!response)
		return error_set(error, -ENOMEM, "out of memory");
	if (call->response)
		MHD_destroy_response(call->response);
	call->response = response;
	call->status = status;
	call->reply_size = buffer->count;
	*buffer = (struct buffer){};
	call_add_header(call, MHD_HTTP_HEADER_CONTENT_TYPE, content_type);
	return 0;
}

int call_reply(struct call *call, unsigned int status, const char *content_type, const void *bytes,
	       size_t size, struct error *error)
{
	auto_buffer struct buffer copy = {};

	if (buffer_append(&copy, bytes, size) < 0)
		return error_set(error, -ENOMEM, "out of memory");
	return call_reply_buffer(call, status, content_type, &copy, error);
}

static int append_text(const char *text, size_t size, void *buffer)
{
	return buffer_append(buffer, text, size) < 0 ? -1 : 0;
}

int call_reply_json(struct call *call, unsigned int status, json_t *value, struct error *error)
{
	auto_json json_t *owned = value;
	auto_buffer struct buffer text = {};

	if (json_dump_callback(owned, append_text, &text, JSON_COMPACT | JSON_REAL_PRECISION(10)) < 0 ||
	    buffer_append(&text, "\n", 1) < 0)
		return error_set(error, -ENOMEM, "out of memory");
	return call_reply_buffer(call, status, "application/json", &text, error);
}

static const struct failure *failure_for(int code)
{
	for (size_t i = 0; i < ARRAY_SIZE(failures); i++)
		for (size_t j = 0; j < ARRAY_SIZE(failures[i].errnos); j++)
			if (failures[i].errnos[j] == -code)
				return &failures[i];
	return NULL;
}

void call_reply_failure(struct call *call, int code, const struct error *error)
{
	static const struct failure internal = { {}, MHD_HTTP_INTERNAL_SERVER_ERROR, "internal" };
	const struct failure *failure = failure_for(code);
	const char *message = failure ? error->text : "the hub has failed; its log says why";
	struct error ignored;

	/* The route's pattern is logged, and never the URL, which may hold a token. */
	if (!failure)
		log_line("%s: %s", call->route ? call->route->path : "a call", error->text);
	failure = failure ?: &internal;
	call_reply_json(call, failure->status,
			json_pack("{ss ss}", "code", failure->code, "message", message), &ignored);
	if (failure->status == MHD_HTTP_UNAUTHORIZED)
		call_add_header(call, MHD_HTTP_HEADER_WWW_AUTHENTICATE, "Bearer");
	if (failure->status == MHD_HTTP_SERVICE_UNAVAILABLE)
		call_add_header(call, MHD_HTTP_HEADER_RETRY_AFTER, "1");
}

int call_reply_over_limit(struct call *call, int64_t retry_after_sec, struct error *error)
{
	const struct failure *failure = failure_for(-EDQUOT);
	int result = call_reply_json(call, failure->status,
				     json_pack("{ss ss sI}", "code", failure->code, "message", error->text,
					       "retry_after_seconds", (json_int_t)retry_after_sec),
				     error);

	call_add_header(call, MHD_HTTP_HEADER_RETRY_AFTER, NUMBER(retry_after_sec));
	return result;
}

void call_add_header(struct call *call, const char *name, const char *value)
{
	if (call->response)
		MHD_add_response_header(call->response, name, value);
}
