/* One end of a tunnel, after the HTTP upgrade. It never blocks, and one thread may use it at a time. */
#pragma once

#include "witness/tunnel/message.h"

#define WEBSOCKET_ACCEPT_SIZE 29

struct websocket;

struct websocket_peer {
	/* These return how many bytes moved, or -EAGAIN; anything else, 0 included, ends the connection. */
	ssize_t (*receive)(void *context, void *bytes, size_t size);
	ssize_t (*send)(void *context, const void *bytes, size_t size);
	/* A whole text message. It may call websocket_send(). A negative result ends the pump with it. */
	int (*on_text)(void *context, const void *text, size_t size, struct error *error);
	void *context;
	bool we_are_client;
};

/* The Sec-WebSocket-Accept for a Sec-WebSocket-Key. */
void websocket_accept_key(const char *key, char accept[WEBSOCKET_ACCEPT_SIZE]);

int websocket_new(const struct websocket_peer *peer, struct websocket **ret);
void websocket_free(struct websocket *websocket);
DEFINE_RELEASE(struct websocket *, websocket_free)

/* These only queue; websocket_flush() or websocket_pump() sends. Nothing is sent after the goodbye. */
int websocket_send(struct websocket *websocket, const struct tunnel_message *message);
int websocket_ping(struct websocket *websocket);
void websocket_say_goodbye(struct websocket *websocket);

/* Sends what it can of the queue. */
int websocket_flush(struct websocket *websocket, struct error *error);

/*
 * Reads what has come, answers pings, and flushes. Returns 1 when it stopped early to be fair to other peers:
 * call it again without waiting. Any error ends the connection: the peer has left, broken the protocol, sent
 * over TUNNEL_MESSAGE_MAX or stopped reading.
 */
int websocket_pump(struct websocket *websocket, struct error *error);

/* Whether to wait for room to write, too. */
bool websocket_wants_to_write(struct websocket *websocket);

/* When a whole message, ping or pong last came, or else when it was made; on CLOCK_MONOTONIC. */
uint64_t websocket_heard_ns(const struct websocket *websocket);
