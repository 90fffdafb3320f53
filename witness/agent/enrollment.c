#include "witness/agent/enrollment.h"

#include <fcntl.h>

#include "common/text.h"
#include "witness/tunnel/proof.h"

#define TOKEN_VARIABLE "RUNNER_BOOTSTRAP_TOKEN"
#define FILE_VARIABLE TOKEN_VARIABLE "_FILE"
#define TOKEN_FILE_MAX (4 * KIB)

/* unsetenv() alone would leave it in /proc/PID/environ. */
void enrollment_take_token(struct enrollment *enrollment)
{
	char *token = getenv(TOKEN_VARIABLE);

	if (!token)
		return;
	buffer_append(&enrollment->token, token, strlen(token) + 1);
	unsetenv(TOKEN_VARIABLE);
	sodium_memzero(token, strlen(token));
}

static void wipe(struct buffer *token)
{
	if (token->items)
		sodium_memzero(token->items, token->capacity);
	vec_free(token);
}

static bool is_blank(const struct buffer *token)
{
	const char *text = (const char *)token->items;

	return !text || !text[strspn(text, UTF8_MARK " \t\r\n")];
}

static int read_token_file(struct buffer *token, const char *path, struct error *error)
{
	wipe(token);

	int result = buffer_read_file(token, AT_FDCWD, path, TOKEN_FILE_MAX);

	if (result < 0)
		return error_set(error, result, "cannot read " FILE_VARIABLE ", %s: %s", path,
				 strerror(-result));
	if (strlen((const char *)token->items) != token->count)
		return error_set(error, -EINVAL,
				 FILE_VARIABLE ", %s, is not plain text; save it as UTF-8, not UTF-16", path);
	return is_blank(token) ? error_set(error, -EINVAL, FILE_VARIABLE ", %s, is empty", path) : 0;
}

static int prepare(struct enrollment *enrollment, struct identity *identity, const char *url,
		   struct error *error)
{
	const char *path = getenv(FILE_VARIABLE) ?: "";
	int result = *path ? read_token_file(&enrollment->token, path, error) : 0;

	/* It may have been killed just after the hub enrolled it. The tunnel will tell. */
	if (identity->is_stored && (result == -ENOENT || (!*path && is_blank(&enrollment->token))))
		return 0;
	if (result < 0)
		return result;
	if (is_blank(&enrollment->token))
		return error_set(
			error, -ENOKEY,
			"this agent is not enrolled, so the hub would not know it: set " FILE_VARIABLE
			" or " TOKEN_VARIABLE " to a token from 'witness hub token add --kind bootstrap'");
	result = remote_new(url, *path ? "the token in " FILE_VARIABLE : TOKEN_VARIABLE, &enrollment->remote,
			    error);
	result = result ?: remote_set_token(enrollment->remote, (const char *)enrollment->token.items, error);
	return result ?: identity_store(identity, error);
}

int enrollment_prepare(struct enrollment *enrollment, struct identity *identity, const char *url,
		       struct error *error)
{
	int result = identity->is_enrolled ? 0 : prepare(enrollment, identity, url, error);

	wipe(&enrollment->token);
	return result;
}

static int explain(long status, struct error *error)
{
	switch (status) {
	case 400:
		return error_set(error, -EKEYREJECTED, "%s; check RUNNER_TENANT and RUNNER_INSTANCE_ID",
				 error->text);
	case 401:
		return error_set(
			error, -EKEYREJECTED,
			"%s; a bootstrap token must be of this tenant, and neither spent nor expired",
			error->text);
	case 403:
		return error_set(error, -EACCES,
				 "%s; an admin enables the profiler with 'witness hub tenant enable'",
				 error->text);
	case 409:
		return error_set(error, -EKEYREJECTED,
				 "%s; revoke the agent that has this name, or set another RUNNER_INSTANCE_ID",
				 error->text);
	default:
		return -EIO;
	}
}

int enrollment_attempt(struct enrollment *enrollment, const struct identity *identity, int stop_fd,
		       struct error *error)
{
	struct tunnel_message message = { TUNNEL_ENROLL };
	auto_reply struct remote_reply reply = {};

	memcpy(message.enrollment.tenant, identity->tenant, TUNNEL_NAME_SIZE);
	memcpy(message.enrollment.instance, identity->instance, TUNNEL_NAME_SIZE);
	crypto_sign_ed25519_sk_to_pk(message.enrollment.public_key, identity->secret_key);
	proof_sign_enrollment(&message.enrollment, identity->secret_key);

	auto_free char *body = tunnel_encode(&message);

	if (!body)
		return error_set(error, -ENOMEM, "out of memory");

	struct remote_call call = { .path = TUNNEL_ENROLL_PATH,
				    .content_type = "application/json",
				    .body = body,
				    .body_size = strlen(body),
				    .stop_fd = stop_fd };
	int result = remote_call(enrollment->remote, &call, &reply, error);

	if (result == 0 && remote_require_success(enrollment->remote, &reply, error) < 0)
		return explain(reply.status, error);
	return result;
}

void enrollment_release(struct enrollment *enrollment)
{
	wipe(&enrollment->token);
	remote_free(take_pointer(enrollment->remote));
}
