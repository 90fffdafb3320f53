#include "common/wire.h"

#include <sys/socket.h>

#include "common/text.h"

struct wire {
	struct reader in; /* when writing, it hands out the room that is left */
	bool writing;
};

union one_descriptor {
	struct cmsghdr header;
	char bytes[CMSG_SPACE(sizeof(int))];
};

static void transfer(struct wire *wire, void *value, size_t size)
{
	uint8_t *bytes = (uint8_t *)reader_take(&wire->in, size);

	if (bytes && wire->writing)
		memcpy(bytes, value, size);
	else if (bytes)
		memcpy(value, bytes, size);
	else if (!wire->writing)
		memset(value, 0, size);
}

void wire_u32(struct wire *wire, uint32_t *value, uint32_t highest)
{
	transfer(wire, value, sizeof(*value));
	if (*value > highest)
		reader_fail(&wire->in);
}

void wire_u64(struct wire *wire, uint64_t *value)
{
	transfer(wire, value, sizeof(*value));
}

void wire_bool(struct wire *wire, bool *value)
{
	uint32_t number = wire->writing && *value;

	wire_u32(wire, &number, 1);
	if (!wire->writing)
		*value = number;
}

void wire_bytes(struct wire *wire, void *bytes, uint32_t *size, size_t capacity)
{
	wire_u32(wire, size, capacity);
	if (!wire->in.failed)
		transfer(wire, bytes, *size);
}

void wire_string(struct wire *wire, char *string, size_t size)
{
	uint32_t length = wire->writing ? strnlen(string, size) : 0;

	wire_bytes(wire, string, &length, size - 1);
	if (wire->writing)
		return;
	if (!wire->in.failed && memchr(string, '\0', length))
		reader_fail(&wire->in);
	string[wire->in.failed ? 0 : length] = '\0';
}

void wire_text(struct wire *wire, char *text, size_t size)
{
	wire_string(wire, text, size);
	if (!wire->writing) {
		const char *raw = strdupa(text);

		text_clean(text, size, raw, strlen(raw));
	}
}

int wire_send(int socket, const struct wire_protocol *protocol, uint32_t type, const void *message, int fd)
{
	uint8_t bytes[WIRE_MESSAGE_MAX];
	struct wire wire = { { bytes + 2, bytes + sizeof(bytes), false }, true };

	bytes[0] = WIRE_VERSION;
	bytes[1] = type;
	protocol->fields(&wire, type, (void *)message);
	if (wire.in.failed)
		return -EINVAL;

	struct iovec body = { bytes, wire.in.at - bytes };
	struct msghdr header = { .msg_iov = &body, .msg_iovlen = 1 };
	union one_descriptor control = { .bytes = {} };

	if (fd >= 0) {
		control.header = (struct cmsghdr){ CMSG_LEN(sizeof(fd)), SOL_SOCKET, SCM_RIGHTS };
		memcpy(CMSG_DATA(&control.header), &fd, sizeof(fd));
		header.msg_control = &control;
		header.msg_controllen = sizeof(control);
	}
	if (TEMP_FAILURE_RETRY(sendmsg(socket, &header, MSG_NOSIGNAL)) < 0)
		return errno == ECONNRESET ? -EPIPE : -errno;
	return 0;
}

int wire_receive(int socket, const struct wire_protocol *protocol, uint32_t allowed, void *message,
		 int *ret_fd)
{
	uint8_t bytes[WIRE_MESSAGE_MAX];
	union one_descriptor control;
	struct iovec body = { bytes, sizeof(bytes) };
	/* With room for just one descriptor, the kernel closes any others and sets MSG_CTRUNC. */
	struct msghdr header = { .msg_iov = &body,
				 .msg_iovlen = 1,
				 .msg_control = &control,
				 .msg_controllen = CMSG_LEN(sizeof(int)) };
	auto_close int fd = -1;
	ssize_t size;

	/* A peer that left without reading causes one ECONNRESET, ahead of the messages that it did send. */
	do
		size = recvmsg(socket, &header, MSG_CMSG_CLOEXEC);
	while (size < 0 && (errno == EINTR || errno == ECONNRESET));
	if (size < 0)
		return -errno;
	if (CMSG_FIRSTHDR(&header) && control.header.cmsg_type == SCM_RIGHTS)
		memcpy(&fd, CMSG_DATA(&control.header), sizeof(fd));
	if (size == 0)
		return -EPIPE;

	struct wire wire = { reader_over(bytes, size), false };
	uint32_t version = reader_u8(&wire.in), type = reader_u8(&wire.in);

	if (version != WIRE_VERSION)
		return -EPROTONOSUPPORT;
	if (wire.in.failed || (header.msg_flags & (MSG_TRUNC | MSG_CTRUNC)))
		return -EBADMSG;
	if (type >= protocol->type_count || !(allowed & WIRE_BIT(type)))
		return -EPROTO;
	protocol->fields(&wire, type, message);
	if (!reader_at_end(&wire.in) || (fd >= 0) != !!(protocol->types_with_fd & WIRE_BIT(type)))
		return -EBADMSG;
	if (ret_fd)
		*ret_fd = take_fd(&fd);
	return type;
}
