#include <fcntl.h>
#include <signal.h>
#include <sys/socket.h>

#include "ptop/monitor/child.h"
#include "tests/unit/unit.h"

#define ANY_TYPE (~0U)

struct packet {
	uint8_t bytes[WIRE_MESSAGE_MAX + 1];
	size_t size;
	int fd; /* what it must come with, or -1 */
};

static int ends[2];

static const union channel_message examples[CHANNEL_TYPE_COUNT] = {
	[CHANNEL_RING].ring = { AXIS_ALL, 2, true, 3 },
	[CHANNEL_FILE].file = { 1, "abcd" },
	[CHANNEL_MISSING_FILE].file = { 2, "abcd" },
	[CHANNEL_CHANGE].change = { 1, SPACE_FORKED, 3, 4, 5, 6, 7, 8, 9 },
	[CHANNEL_REPLICA].replica = { 1, { .live_pid = 2, .version = "v1" } },
	[CHANNEL_SYNCED].time_ns = 1,
	[CHANNEL_AXIS].axis = { AXIS_EVENT, AXIS_PARTIAL, 1, 2, 3, MILLION, 5, "lost" },
	[CHANNEL_MEMORY].memory = { 1, 2 },
	[CHANNEL_NO_MEMORY].memory = { 3, EACCES },
	[CHANNEL_FINISH].finish = { 1, 2 },
	[CHANNEL_SYNC].time_ns = 2,
	[CHANNEL_OPEN].file = { 3, "abcd" },
	[CHANNEL_ALLOCATOR].allocator = { 1, ALLOCATOR_FUNCTIONS_MAX, { { 2, 3, true }, { 4, 5, false } } },
	[CHANNEL_GO_PROCESS].pid = 7,
	[CHANNEL_FAILED].failure = { "failed" },
};

/* A sound message of this type. Whether it takes a descriptor is found by trying. */
static struct packet sound_packet(enum channel_type type)
{
	union channel_message message = {};
	struct packet packet = { .fd = -1 };
	int fd = -1;

	ck_assert_int_eq(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends), 0);
	ck_assert_int_eq(channel_send(ends[0], type, &examples[type], -1), 0);
	packet.size = recv(ends[1], packet.bytes, sizeof(packet.bytes), MSG_PEEK);
	if (channel_receive(ends[1], ANY_TYPE, &message, &fd) < 0)
		packet.fd = STDERR_FILENO;
	ck_assert(memcmp((void *)&message, (const void *)&examples[type], sizeof(message)) == 0);
	return packet;
}

static int lowest_free_fd(void)
{
	auto_close int fd = dup(STDERR_FILENO);

	return fd;
}

static int deliver(const struct packet *packet, size_t size, size_t fd_count, uint32_t allowed)
{
	int fds[] = { STDERR_FILENO, STDERR_FILENO }, free_before = lowest_free_fd(), fd = -1;
	union {
		struct cmsghdr header;
		char bytes[CMSG_SPACE(sizeof(fds))];
	} control = { .header = { CMSG_LEN(fd_count * sizeof(int)), SOL_SOCKET, SCM_RIGHTS } };
	struct msghdr header = { .msg_iov = &(struct iovec){ (void *)packet->bytes, size },
				 .msg_iovlen = 1,
				 .msg_control = &control,
				 .msg_controllen = control.header.cmsg_len };
	union channel_message message;

	memcpy(CMSG_DATA(&control.header), fds, sizeof(fds));
	ck_assert_int_eq(sendmsg(ends[0], &header, 0), size);

	int result = channel_receive(ends[1], allowed, &message, &fd);

	if (result >= 0)
		close_fd(&fd);
	ck_assert_int_eq(lowest_free_fd(), free_before);
	return result;
}

START_TEST(a_message_of_any_other_length_is_refused)
{
	for (int type = 0; type < CHANNEL_TYPE_COUNT; type++) {
		struct packet packet = sound_packet(type);
		size_t fds = packet.fd >= 0;

		ck_assert_int_eq(deliver(&packet, packet.size, fds, ANY_TYPE), type);
		ck_assert_int_eq(deliver(&packet, 0, fds, ANY_TYPE), -EPIPE);
		for (size_t size = 1; size < packet.size; size++)
			ck_assert_int_eq(deliver(&packet, size, fds, ANY_TYPE), -EBADMSG);
		ck_assert_int_eq(deliver(&packet, packet.size + 1, fds, ANY_TYPE), -EBADMSG);
		ck_assert_int_eq(deliver(&packet, sizeof(packet.bytes), fds, ANY_TYPE), -EBADMSG);
	}
}
END_TEST

START_TEST(a_descriptor_too_many_or_too_few_is_refused_and_closed)
{
	for (int type = 0; type < CHANNEL_TYPE_COUNT; type++) {
		struct packet packet = sound_packet(type);

		for (size_t fds = 0; fds <= 2; fds++)
			ck_assert_int_eq(deliver(&packet, packet.size, fds, ANY_TYPE),
					 fds == (packet.fd >= 0) ? type : -EBADMSG);
	}
	ck_assert_int_ge(sound_packet(CHANNEL_FILE).fd, 0);
	ck_assert_int_lt(sound_packet(CHANNEL_OPEN).fd, 0);
}
END_TEST

START_TEST(a_message_out_of_turn_or_of_another_version_is_refused)
{
	struct packet packet = sound_packet(CHANNEL_SYNC);

	ck_assert_int_eq(deliver(&packet, packet.size, 0, WIRE_BIT(CHANNEL_SYNC)), CHANNEL_SYNC);
	ck_assert_int_eq(deliver(&packet, packet.size, 0, ~WIRE_BIT(CHANNEL_SYNC)), -EPROTO);
	packet.bytes[1] = CHANNEL_TYPE_COUNT;
	ck_assert_int_eq(deliver(&packet, packet.size, 0, ANY_TYPE), -EPROTO);
	packet.bytes[0]++;
	ck_assert_int_eq(deliver(&packet, packet.size, 0, ANY_TYPE), -EPROTONOSUPPORT);
}
END_TEST

START_TEST(a_path_with_a_nul_inside_is_refused)
{
	struct packet packet = sound_packet(CHANNEL_OPEN);
	uint8_t *path = memmem(packet.bytes, packet.size, "abcd", 4);

	path[1] = '\0';
	ck_assert_int_eq(deliver(&packet, packet.size, 0, ANY_TYPE), -EBADMSG);
}
END_TEST

START_TEST(an_allocator_with_too_many_functions_is_refused)
{
	struct packet packet = sound_packet(CHANNEL_ALLOCATOR);
	size_t count_at = 2 + sizeof(uint32_t), function_size = sizeof(uint64_t) + 2 * sizeof(uint32_t);

	ck_assert_int_eq(packet.bytes[count_at]++, ALLOCATOR_FUNCTIONS_MAX);
	ck_assert_int_eq(deliver(&packet, packet.size, 0, ANY_TYPE), -EBADMSG);
	ck_assert_int_eq(deliver(&packet, packet.size + function_size, 0, ANY_TYPE), -EBADMSG);
}
END_TEST

static int hang(int socket, struct error *error)
{
	(void)socket, (void)error;
	return pause();
}

static int leave(int socket, struct error *error)
{
	(void)socket, (void)error;
	return 0;
}

static int speak_out_of_turn(int socket, struct error *error)
{
	(void)error;
	return channel_send(socket, CHANNEL_READY, NULL, -1);
}

static int fail_with_an_escape(int socket, struct error *error)
{
	(void)socket;
	return error_set(error, -EIO, "\x1b[2J");
}

static void assert_reported(int (*body)(int, struct error *), long patience_ms, const char *message)
{
	struct child child = CHILD_UNSTARTED;
	union channel_message ignored;
	struct timeval patience;
	struct error error;

	ck_assert_int_eq(child_start(&child, body, &error), 0);
	getsockopt(child.socket, SOL_SOCKET, SO_RCVTIMEO, &patience, &(socklen_t){ sizeof(patience) });
	ck_assert(patience.tv_sec > 0 && patience.tv_sec < PROTOCOL_FINISH_SEC);
	patience = (struct timeval){ .tv_usec = patience_ms * 1000 };
	setsockopt(child.socket, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience));

	pid_t pid = child.pid;

	ck_assert_int_lt(child_receive(&child, WIRE_BIT(CHANNEL_SYNC), false, &ignored, &error), 0);
	ck_assert_str_eq(error.text, message);
	child_stop(&child);
	ck_assert_int_eq(kill(pid, 0), -1);
}

START_TEST(a_worker_that_misbehaves_is_reported_and_reaped)
{
	assert_reported(hang, 20, "ptop's worker did not finish in time");
	assert_reported(leave, 0, "ptop's worker exited early, with status 0");
	assert_reported(speak_out_of_turn, 0, "ptop's worker broke the protocol: Protocol error");
	assert_reported(fail_with_an_escape, 0, "\\x1b[2J");
}
END_TEST

UNIT_TESTS("channel", a_message_of_any_other_length_is_refused,
	   a_descriptor_too_many_or_too_few_is_refused_and_closed,
	   a_message_out_of_turn_or_of_another_version_is_refused, a_path_with_a_nul_inside_is_refused,
	   an_allocator_with_too_many_functions_is_refused, a_worker_that_misbehaves_is_reported_and_reaped)
