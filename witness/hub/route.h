/*
 * What the hub answers. The server matches a route, checks the token, reads the body within the route's
 * limit, and then runs the handler on a thread of its own, where it may block.
 */
#pragma once

#include <jansson.h>

#include "common/vec.h"
#include "witness/hub/hub.h"
#include "witness/hub/tokens.h"

#define ROUTE_PARAMETERS_MAX 2

/* Who may call a route. */
#define ALLOW(kind) (1U << (kind))
#define ALLOW_ANYONE 0U
#define ALLOW_READERS (ALLOW(TOKEN_READ) | ALLOW(TOKEN_MEMBER) | ALLOW(TOKEN_ADMIN))

struct call;

/* Each has threads of its own, so a pile of queries or uploads that wait their turn holds up nothing else. */
enum route_pool {
	POOL_CONTROL,
	POOL_UPLOADS,
	POOL_QUERIES,
	POOL_COUNT,
};

struct route {
	const char *method;
	const char *path; /* a segment such as {id} matches any one segment */
	uint64_t allowed;
	/*
	 * Replies and returns 0, or fails, and the errno chooses the status that carries the message:
	 *   400 EINVAL, EBADMSG, ERANGE, EPROTONOSUPPORT    401 EKEYREJECTED    403 EPERM    404 ENOENT
	 *   409 EEXIST    413 EFBIG, E2BIG    415 EMEDIUMTYPE    429 EDQUOT    501 ENOSYS    503 EAGAIN
	 * Any other is a 500, whose message goes to the log alone.
	 */
	int (*handle)(struct call *call, struct error *error);
	size_t body_size_max;
	bool takes_query_token; /* ?token= */
	bool never_blocks;	/* so it runs on the server's own thread, even when all others are taken */
	enum route_pool pool;
};

struct call {
	struct hub *hub;
	const struct route *route;
	struct caller caller; /* zeroed on a route that is open to anyone */
	const char *parameters[ROUTE_PARAMETERS_MAX];
	struct buffer body; /* followed by a NUL that is not counted */

	/* The rest is the server's. */
	struct MHD_Connection *connection;
	struct MHD_Response *response;
	unsigned int status;
	size_t reply_size;
};

/* Each is NULL when absent. A header's name is matched in any case; a query's value comes unescaped. */
const char *call_header(const struct call *call, const char *name);
const char *call_query(const struct call *call, const char *name);

/* A whole number in the query. Leaves `value` as it is when there is none. */
int call_query_integer(const struct call *call, const char *name, int64_t lowest, int64_t highest,
		       int64_t *value, struct error *error);

/*
 * The body as JSON, for common/json_text.h to read. A member that is null is left out. Unless `fields`, which
 * ends in NULL, is NULL, it must be an object with no other member.
 */
int call_json_body(const struct call *call, const char *const *fields, json_t **ret, struct error *error);
int call_required_text(const json_t *body, const char *name, const char **ret, struct error *error);

/* Copies the bytes. */
int call_reply(struct call *call, unsigned int status, const char *content_type, const void *bytes,
	       size_t size, struct error *error);

/* Takes the buffer's memory, and leaves it empty. */
int call_reply_buffer(struct call *call, unsigned int status, const char *content_type, struct buffer *buffer,
		      struct error *error);

/* Takes the reference. NULL, as from a json_pack() without memory, is a failure. */
int call_reply_json(struct call *call, unsigned int status, json_t *value, struct error *error);

/* {"code", "message"} with the status for that errno: what the server does when a handler fails. */
void call_reply_failure(struct call *call, int code, const struct error *error);

/* A 429 that says when to come back, in "retry_after_seconds" and in Retry-After. `error` has the message. */
int call_reply_over_limit(struct call *call, int64_t retry_after_sec, struct error *error);

/* Adds to the reply that has been made. */
void call_add_header(struct call *call, const char *name, const char *value);
