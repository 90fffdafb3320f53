#include <sys/socket.h>

#include "common/protocol.h"
#include "tests/unit/unit.h"

#define ANY_FRAME (WIRE_BIT(FRAME_TYPE_COUNT) - 1)

static const union frame examples[FRAME_TYPE_COUNT] = {
	[FRAME_CAPTURE].capture = { TARGET_PID, 7, "shop", "/etc/list", 5, 60, 97, AXIS_ALL, MILLION },
	[FRAME_TARGET].target = { 7, 2, 99, "shop", "shop-bin", "exe" },
	[FRAME_PROBE].part = { "clock", true },
	[FRAME_PROGRESS].samples_so_far = UINT64_MAX,
	[FRAME_NOTE].message = { "note" },
	[FRAME_PROFILE].profile = { AXIS_CPU, 3, { 1, 0, 2 } },
	[FRAME_AXIS].axis = { AXIS_CPU, AXIS_PARTIAL, 1, 2, 3, 4, 5, "lost" },
	[FRAME_END].end = { ENDED_BY_EXEC, 4, 5 },
	[FRAME_FAILED].message = { "failed" },
	[FRAME_CHECKED].part = { "BTF", false, "missing" },
	[FRAME_GAUGES].gauges = { 1, 2, { 3, 4, 5 }, { 6, 7, 8 }, 9, -10, 11 },
	[FRAME_WATCH].watch = { { .duration_ms = 15000 }, true, "/a/b/" },
	[FRAME_REPLICA]
		.replica = { { 7, 2 }, 8, 9, 10, true, 11, "env", "v1", "id", "box", "prod", "pod", "uid" },
};

static union frame received;
static uint8_t bytes[WIRE_MESSAGE_MAX];
static int pair[2];

static size_t encode(enum frame_type type, const void *body)
{
	ck_assert_int_eq(protocol_send(pair[0], type, body), 0);
	return read(pair[1], bytes, sizeof(bytes));
}

static int decode(size_t size, uint32_t allowed)
{
	ck_assert_int_eq(write(pair[0], bytes, size), size);
	memset(&received, 0, sizeof(received));
	return protocol_receive(pair[1], allowed, &received);
}

START_TEST(a_frame_is_read_only_at_its_exact_length_and_in_its_turn)
{
	ck_assert_int_eq(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, pair), 0);
	for (int type = 0; type < FRAME_TYPE_COUNT; type++) {
		size_t size = encode(type, &examples[type]);

		for (size_t cut = 1; cut <= size + 1; cut++)
			ck_assert_int_eq(decode(cut, ANY_FRAME), cut == size ? type : -EBADMSG);
		ck_assert_int_eq(decode(size, ANY_FRAME & ~WIRE_BIT(type)), -EPROTO);
		ck_assert_int_eq(decode(size, WIRE_BIT(type)), type);
		ck_assert_mem_eq(&received, &examples[type], sizeof(received));
	}
}
END_TEST

START_TEST(values_are_held_to_their_range_and_text_is_made_safe)
{
	ck_assert_int_eq(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, pair), 0);
	ck_assert_int_eq(decode(encode(FRAME_NOTE, &(struct error){ "\033[2J" }), ANY_FRAME), FRAME_NOTE);
	ck_assert_str_eq(received.message.text, "\\x1b[2J");

	size_t size = encode(FRAME_PROFILE, &examples[FRAME_PROFILE]);

	bytes[2] = AXIS_COUNT;
	ck_assert_int_eq(decode(size, ANY_FRAME), -EBADMSG);
	bytes[1] = FRAME_TYPE_COUNT;
	ck_assert_int_eq(decode(size, UINT32_MAX), -EPROTO);
	bytes[0] = WIRE_VERSION + 1;
	ck_assert_int_eq(decode(size, ANY_FRAME), -EPROTONOSUPPORT);
	close(pair[0]);
	ck_assert_int_eq(protocol_receive(pair[1], ANY_FRAME, &received), -EPIPE);
}
END_TEST

UNIT_TESTS("protocol", a_frame_is_read_only_at_its_exact_length_and_in_its_turn,
	   values_are_held_to_their_range_and_text_is_made_safe)
