/* The hub's end of one tunnel. It belongs to the fleet's thread. */
#pragma once

#include "witness/hub/upgrade.h"
#include "witness/tunnel/websocket.h"

struct link;

struct link_owner {
	int epoll_fd; /* an event's pointer is a link, for link_pump() */
	/* An agent has shown who it is. It is welcomed when this succeeds. */
	int (*on_hello)(struct link_owner *owner, struct link *link, const struct tunnel_hello *hello,
			struct error *error);
	void (*on_answer)(struct link_owner *owner, struct link *link, const struct tunnel_message *answer);
};

struct link {
	struct link_owner *owner;
	struct upgraded *upgraded;
	struct websocket *websocket;
	struct caller agent; /* its serial is 0 until the hello is accepted */
	uint8_t nonce[TUNNEL_NONCE_BYTES];
	uint64_t opened_ns;
	bool is_reading, has_unread, awaits_room;
	char end[160]; /* why it has ended. It then does nothing more, and waits to be freed. */

	/* For dispatch. */
	char started_id[TUNNEL_ID_SIZE];
	uint32_t start_count;
};

struct links {
	struct link **items;
	size_t count, capacity;
};

/* Takes the connection, even when it returns NULL, and sends the challenge. */
struct link *link_new(struct link_owner *owner, struct upgraded *upgraded);
void link_free(struct link *link);

static inline bool link_has_ended(const struct link *link)
{
	return *link->end;
}

static inline bool link_has_agent(const struct link *link)
{
	return link->agent.serial && !link_has_ended(link);
}

/* These end the link when they fail. */
void link_pump(struct link *link);
void link_send(struct link *link, const struct tunnel_message *message);
void link_check_deadline(struct link *link, uint64_t now_ns);

void link_end(struct link *link, const char *why);

/* Tells the agent why, and whether it is of any use to come back. */
void link_refuse(struct link *link, const char *why, bool is_final);
