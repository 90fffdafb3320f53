/*
 * Turns a call into a WebSocket, by suspending its connection and using the socket and the TLS session
 * directly. libmicrohttpd's own upgrade passes TLS on through a socket pair, and in 0.9.75 it does that four
 * bytes at a time and never says that the peer has left.
 */
#pragma once

#include "witness/hub/jobs.h"
#include "witness/hub/route.h"

/* A connection that has left HTTP. One thread may use it at a time. */
struct upgraded {
	int fd;		/* to wait on */
	char host[264]; /* the Host header */
	struct hub *hub;
	struct job job; /* the holder's to use, until upgraded_close() */
	struct MHD_Connection *connection;
	struct gnutls_session_int *tls; /* or NULL */
};

/* Checks the handshake and answers it. For a route that never blocks. */
int upgrade_call(struct call *call, struct upgraded **ret, struct error *error);

/* These return how many bytes moved, or a negative errno. After -EAGAIN, send the same bytes again. */
ssize_t upgraded_receive(struct upgraded *upgraded, void *bytes, size_t size);
ssize_t upgraded_send(struct upgraded *upgraded, const void *bytes, size_t size);

/* From any thread. */
void upgraded_close(struct upgraded *upgraded);
