#include "witness/export/push.h"

#define TOKEN_VARIABLE "WITNESS_TOKEN"

int push_open(const char *url, struct remote **ret, struct error *error)
{
	auto_release(remote_freep) struct remote *remote = NULL;
	int result = remote_new(url, TOKEN_VARIABLE, &remote, error)
			     ?: remote_set_token(remote, getenv(TOKEN_VARIABLE), error);

	if (result == 0)
		*ret = take_pointer(remote);
	return result;
}

int push_json(struct remote *remote, const json_t *value, int stop_fd, struct error *error)
{
	auto_free char *body = json_dumps(value, JSON_COMPACT | JSON_REAL_PRECISION(10));
	auto_reply struct remote_reply reply = {};

	if (!body)
		return error_set(error, -ENOMEM, "out of memory");

	struct remote_call call = { .content_type = "application/json",
				    .body = body,
				    .body_size = strlen(body),
				    .stop_fd = stop_fd };

	return remote_call(remote, &call, &reply, error) ?: remote_require_success(remote, &reply, error);
}
