/* The agent's connection to the hub, up to and including the WebSocket upgrade. */
#pragma once

#include "witness/export/remote.h"

struct line {
	struct remote *remote;
	CURL *curl;
	int fd; /* for poll() alone */
};

/* `url` is the hub's base URL. Close the zeroed line whatever the result. */
int line_dial(struct line *line, const char *url, int stop_fd, struct error *error);
void line_close(struct line *line);

/* "host:port", as dialled. */
const char *line_host(const struct line *line);

/* These never block, and return what struct websocket_peer asks for. */
ssize_t line_receive(struct line *line, void *bytes, size_t size);
ssize_t line_send(struct line *line, const void *bytes, size_t size);
