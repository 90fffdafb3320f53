/* What each kind of server takes: where, in which encoding and in pieces of what size. */
#pragma once

#include <jansson.h>

#include "witness/export/remote.h"

enum dialect_id {
	DIALECT_PYROSCOPE, /* the hub's too */
	DIALECT_PARCA,
	DIALECT_OTLP,
	DIALECT_COUNT,
};

/* Takes the body of one request. */
struct body_sink {
	int (*take)(void *context, const struct buffer *body, struct error *error);
	void *context;
};

enum fate {
	FATE_STORED,
	FATE_REFUSED,  /* for what it holds, so sending it again cannot help */
	FATE_STUMBLED, /* the server failed on it, and may yet take others */
	FATE_BARRED, /* the token, the URL or the type of server is wrong, which only the operator can mend */
	FATE_DELAYED,
};

/* The dialect of "hub", "pyroscope", "parca" or "otlp", or -ENOENT. */
int dialect_find(const char *server);

/* Makes the bodies that carry one pprof with these labels. The same input always gives the same bytes. */
int dialect_encode(enum dialect_id dialect, const json_t *labels, const void *pprof, size_t size,
		   const struct body_sink *sink, struct error *error);

/* Posts a body below the remote's URL. Unless it was stored, `error` says why. */
enum fate dialect_send(enum dialect_id dialect, struct remote *remote, const struct buffer *body, int stop_fd,
		       uint32_t *ret_retry_after_sec, struct error *error);
