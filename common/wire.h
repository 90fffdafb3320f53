/*
 * Messages over a SOCK_SEQPACKET socket. One function describes a message's fields, and serves both to
 * write and to read it, so the two cannot drift apart.
 */
#pragma once

#include "common/reader.h"

#define WIRE_VERSION 1
#define WIRE_MESSAGE_MAX (36 * KIB)

struct wire;

/* Numbers above `highest` fail the message, in either direction. */
void wire_u32(struct wire *wire, uint32_t *value, uint32_t highest);
void wire_u64(struct wire *wire, uint64_t *value);
void wire_bool(struct wire *wire, bool *value);
/* A length, then at most `capacity` bytes. */
void wire_bytes(struct wire *wire, void *bytes, uint32_t *size, size_t capacity);
/* A string that fits in `size` bytes with its NUL, and has no other. */
void wire_string(struct wire *wire, char *string, size_t size);
/* The same, for people: reading passes it through text_clean(). */
void wire_text(struct wire *wire, char *text, size_t size);

struct wire_protocol {
	uint32_t type_count;
	uint32_t types_with_fd; /* a bit for each type that carries exactly one descriptor */
	void (*fields)(struct wire *wire, uint32_t type, void *message);
};

/* Pass -1 for a type without a descriptor. Returns -EPIPE when the peer is gone, -EAGAIN on a timeout. */
int wire_send(int socket, const struct wire_protocol *protocol, uint32_t type, const void *message, int fd);

/*
 * Reads one message whose type has its bit in `allowed`, and returns that type. Returns -EPIPE when the
 * peer is gone, -EPROTONOSUPPORT for another version, -EPROTO for a type that is not allowed, and -EBADMSG
 * for a wrong length, a value out of range, or a descriptor too many or too few.
 */
int wire_receive(int socket, const struct wire_protocol *protocol, uint32_t allowed, void *message,
		 int *ret_fd);

#define WIRE_BIT(type) (1U << (type))
