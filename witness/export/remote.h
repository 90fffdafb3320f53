/*
 * A server that witness calls. TLS is verified, against RUNNER_CA_FILE when that is set; no redirect is
 * followed; a token never travels in the clear beyond loopback. One thread may use it at a time.
 */
#pragma once

#include <curl/curl.h>

#include "common/error.h"
#include "common/vec.h"

DEFINE_RELEASE(CURL *, curl_easy_cleanup)

struct remote;

struct remote_call {
	const char *path;	  /* follows the URL's own path; NULL for the URL as it is */
	const char *query;	  /* already escaped, or NULL */
	const char *content_type; /* NULL makes it a GET */
	const void *body;
	size_t body_size;
	size_t reply_size_max; /* 0 for 256 KiB */
	long timeout_sec;      /* 0 for 30 s */
	int stop_fd;	       /* or -1; the call gives up with -ECANCELED once it is readable */
	bool is_gzipped;
};

struct remote_reply {
	long status;
	struct buffer body; /* followed by a NUL that is not counted */
	uint32_t retry_after_sec;
};

/* Checks the URL and sends nothing. `token_name` is what messages call the token, as in "WITNESS_TOKEN". */
int remote_new(const char *url, const char *token_name, struct remote **ret, struct error *error);
void remote_free(struct remote *remote);
DEFINE_RELEASE(struct remote *, remote_free)

/* Sets the bearer token. Blanks round it are ignored, and NULL or an empty one means none. */
int remote_set_token(struct remote *remote, const char *token, struct error *error);

/* Sends the token as the password of this user instead. */
int remote_set_user(struct remote *remote, const char *user, struct error *error);

/* A header for every call. */
int remote_add_header(struct remote *remote, const char *name, const char *value, struct error *error);

/*
 * For a URL from someone who may not reach into this host's network: it must be https://, no proxy is used,
 * and each address that its name gives is checked just before connecting.
 */
int remote_keep_to_public(struct remote *remote, struct error *error);

/* "scheme://host:port". Messages name no more than this, since the rest of a URL may be a secret. */
const char *remote_origin(const struct remote *remote);

/* Whether what is sent cannot be read on the way: it goes by TLS or stays on loopback. */
bool remote_is_private(const struct remote *remote);

/* Succeeds when a reply came, whatever its status. Release the zeroed `reply` in either case. */
int remote_call(struct remote *remote, const struct remote_call *call, struct remote_reply *reply,
		struct error *error);
void remote_reply_release(struct remote_reply *reply);
#define auto_reply auto_release(remote_reply_release)

/* Fails, naming the status and the server's own "message" or "error", unless the reply is a 2xx. */
int remote_require_success(const struct remote *remote, const struct remote_reply *reply,
			   struct error *error);

/* A connection for curl_easy_send() and curl_easy_recv(), through the proxy if there is one. */
int remote_connect(struct remote *remote, int stop_fd, CURL **ret, struct error *error);
