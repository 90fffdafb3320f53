/* The socket that the hub listens on. */
#pragma once

#include <netdb.h>

#include "common/base.h"
#include "common/error.h"

struct listen_address {
	char host[NI_MAXHOST], port[6]; /* an empty host is every address */
};

struct listener {
	int fd;
	bool is_loopback;
	char name[NI_MAXHOST + 16]; /* HOST:PORT as it was bound, so with the real port in place of 0 */
};

/* HOST:PORT, [IPV6]:PORT or :PORT. */
int listener_parse(const char *text, struct listen_address *ret, struct error *error);

/* Binds, and accepts nothing until listen() is called. */
int listener_bind(const struct listen_address *address, struct listener *ret, struct error *error);
