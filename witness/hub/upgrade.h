/* Turns a call into a WebSocket. */
#pragma once

#include "witness/hub/jobs.h"
#include "witness/hub/route.h"

/* A connection that has left HTTP. */
struct upgraded {
	int fd;		/* does not block, and carries plain bytes even under TLS */
	int network_fd; /* the same without TLS. With it, only this one shows that the peer has hung up. */
	char host[264]; /* the Host header */
	struct hub *hub;
	struct job job; /* the holder's to use, until upgraded_close() */
	struct MHD_UpgradeResponseHandle *handle;
};

/* Gets the connection on the server's thread. */
struct upgrade_taker {
	void (*take)(struct upgraded *upgraded);
};

/* Checks the handshake and replies to it. */
int upgrade_call(struct call *call, const struct upgrade_taker *taker, struct error *error);

/* From any thread. What was written is still sent. */
void upgraded_close(struct upgraded *upgraded);
