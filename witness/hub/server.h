/* HTTP. One thread does all the reading and writing, and never waits for a client or a handler. */
#pragma once

#include "witness/hub/hub.h"
#include "witness/hub/jobs.h"

struct server;

struct server_tls {
	const char *certificate, *key; /* PEM that outlives the server, or NULL for plain HTTP */
};

/* Takes the socket, which is listening. Handlers run on `workers`, which has one for each route_pool. */
int server_new(struct hub *hub, int listen_fd, struct server_tls tls, struct workers *const *workers,
	       struct server **ret, struct error *error);

/* Serves for that long, and returns true early once `wake_fd` is readable. */
bool server_run(struct server *server, int wake_fd, unsigned int duration_ms);

/* Refuses new calls, and gives those under way a moment to end. The workers may be freed after it. */
void server_wind_down(struct server *server);

/* No handler may be running. */
void server_free(struct server *server);

/* Runs the job on the server's thread. */
void server_post(struct server *server, struct job *job);

void server_write_metrics(struct server *server, FILE *out);
