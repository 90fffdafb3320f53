/*
 * What an agent and the hub say to each other, as JSON; docs/tunnel.md gives the sequence. Reading is strict:
 * a key that is unknown, repeated, missing or out of range fails the message, and every string is clean.
 */
#pragma once

#include <sodium.h>

#include "common/allowlist.h"

#define TUNNEL_PROTOCOL 1
#define TUNNEL_PATH "/api/agents/tunnel"
#define TUNNEL_ENROLL_PATH "/api/agents/enroll"
#define TUNNEL_REQUESTS_PATH "/api/agents/requests"

#define TUNNEL_MESSAGE_MAX (16 * KIB)
#define TUNNEL_NAME_SIZE (WORKLOAD_NAME_MAX + 1)
#define TUNNEL_ID_SIZE 65 /* an id is letters, digits, '-' and '_'; so is a session token */
#define TUNNEL_SESSION_SIZE 129
#define TUNNEL_NONCE_BYTES 32
#define TUNNEL_HOLDING_MAX 128

#define TUNNEL_DURATION_SEC_MIN 5
#define TUNNEL_DURATION_SEC_MAX 300
#define TUNNEL_WARMUP_SEC_MAX 60

/* The agent pings this often. Either side hangs up on a peer that has been silent for the longer time. */
#define TUNNEL_PING_SEC 20
#define TUNNEL_SILENCE_SEC 60
/* For the handshake, and for the answer to an offer. */
#define TUNNEL_ANSWER_SEC 15

enum tunnel_type {
	TUNNEL_CHALLENGE, /* from the hub */
	TUNNEL_HELLO,	  /* from the agent */
	TUNNEL_WELCOME,	  /* from the hub */
	TUNNEL_REFUSED,	  /* from the hub, which then hangs up */
	TUNNEL_OFFER,	  /* from the hub: could the agent do this now? */
	TUNNEL_ACCEPT,	  /* from the agent: it could, and has started nothing */
	TUNNEL_START,	  /* from the hub, to one agent; only a decline answers it */
	TUNNEL_DECLINE,	  /* from the agent */
	TUNNEL_ENROLL,	  /* the body for TUNNEL_ENROLL_PATH */
	TUNNEL_ANNOUNCE,  /* the body for TUNNEL_REQUESTS_PATH: a capture that the agent chose to make */
	TUNNEL_TYPE_COUNT,
};

#define TUNNEL_BIT(type) (1U << (type))

struct tunnel_enrollment {
	char tenant[TUNNEL_NAME_SIZE], instance[TUNNEL_NAME_SIZE];
	uint8_t public_key[crypto_sign_PUBLICKEYBYTES], signature[crypto_sign_BYTES];
};

struct tunnel_holding {
	size_t count;
	char ids[TUNNEL_HOLDING_MAX][TUNNEL_ID_SIZE];
};

struct tunnel_hello {
	uint32_t protocol;
	char tenant[TUNNEL_NAME_SIZE], instance[TUNNEL_NAME_SIZE];
	char host[TUNNEL_NAME_SIZE + 8]; /* "host:port" as dialled, and as in the Host header */
	char version[64];		 /* of witness */
	uint8_t signature[crypto_sign_BYTES];
	struct tunnel_holding holding; /* the requests that it is capturing, or has a result for */
};

struct tunnel_refusal {
	struct error reason;
	bool is_final; /* trying again cannot help: the key is unknown or revoked */
};

/* All that a hub can ask for. */
struct tunnel_order {
	char id[TUNNEL_ID_SIZE];
	char workload[TUNNEL_NAME_SIZE], version[TUNNEL_NAME_SIZE], env[TUNNEL_NAME_SIZE];
	uint32_t is_replicate, duration_sec, warmup_sec;
};

enum tunnel_why {
	WHY_ABSENT,  /* not listed or not running, with no reason: ask the next agent */
	WHY_BUSY,    /* offer it again in a second or so */
	WHY_REFUSED, /* offering it again cannot help */
};

struct tunnel_answer {
	char id[TUNNEL_ID_SIZE];
	uint32_t why; /* this and the reason are for a decline */
	struct error reason;
};

struct tunnel_message {
	enum tunnel_type type;
	union {
		uint8_t nonce[TUNNEL_NONCE_BYTES];
		struct tunnel_hello hello;
		char session[TUNNEL_SESSION_SIZE]; /* the bearer token for TUNNEL_REQUESTS_PATH and below */
		struct tunnel_refusal refused;
		struct tunnel_order order;   /* OFFER, START and ANNOUNCE */
		struct tunnel_answer answer; /* ACCEPT and DECLINE */
		struct tunnel_enrollment enrollment;
	};
};

bool tunnel_is_id(const char *text);

/* The caller frees the text. NULL without memory. */
char *tunnel_encode(const struct tunnel_message *message);

/*
 * Reads a message whose type has its bit in `allowed`. Returns -EBADMSG when it is no such message, and
 * -EPROTONOSUPPORT for a hello of another protocol. With -EINVAL, for a bad field, `message` still has its
 * type, and its id if that was sound, so that an offer can be declined.
 */
int tunnel_decode(const void *text, size_t size, uint32_t allowed, struct tunnel_message *message,
		  struct error *error);
