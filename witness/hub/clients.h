/*
 * Deadlines for HTTP connections. libmicrohttpd only times silence, which a byte now and then defeats.
 * All of this belongs to the server's thread.
 */
#pragma once

#include <sys/queue.h>

#include "common/base.h"

/* What the hub is waiting for a client to do. */
enum client_phase {
	CLIENT_NEW,	 /* send the headers of its first request */
	CLIENT_IDLE,	 /* send those of another */
	CLIENT_TRANSFER, /* send a body, or read a reply */
	CLIENT_SERVED,	 /* nothing: a handler is running, or it has become a tunnel */
	CLIENT_CLOSED,	 /* close its end too */
};

struct client;

struct clients {
	int linger_fd;		      /* when it is readable, call clients_drain() */
	TAILQ_HEAD(, client) awaited; /* by when their phase began */
	size_t awaited_count;
	_Atomic uint64_t dropped_count;
};

int clients_open(struct clients *clients);
void clients_close(struct clients *clients);

/* NULL without memory. With too many, the one that has kept us waiting the longest is dropped. */
struct client *clients_add(struct clients *clients, int fd);
void clients_set_phase(struct clients *clients, struct client *client, enum client_phase phase);

/* Allows the time that this many bytes take at the slowest rate that is accepted. */
void client_credit(struct client *client, size_t size);

void clients_drop(struct clients *clients, struct client *client);

/* Call it while the socket is still open. */
void clients_remove(struct clients *clients, struct client *client);

void clients_drain(struct clients *clients);
void clients_drop_overdue(struct clients *clients);
