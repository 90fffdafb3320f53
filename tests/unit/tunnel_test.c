#include <sys/socket.h>

#include "common/pprof.h"
#include "tests/unit/unit.h"
#include "witness/tunnel/bundle.h"
#include "witness/tunnel/proof.h"
#include "witness/tunnel/websocket.h"

#define ANY_TYPE (TUNNEL_BIT(TUNNEL_TYPE_COUNT) - 1)
#define DAMAGE_ROUNDS 2000

static struct error error;

static const struct tunnel_message samples[] = {
	{ TUNNEL_CHALLENGE, .nonce = { 1, 2, 255 } },
	{ TUNNEL_HELLO, .hello = { 1, "acme", "né", "hub:1", "0.1", { 7 }, { 2, { "a", "B_-9" } } } },
	{ TUNNEL_WELCOME, .session = "secret" },
	{ TUNNEL_REFUSED, .refused = { { "revoked \"for good\"" }, true } },
	{ TUNNEL_OFFER, .order = { "id", "shop", "v1", "", false, 5, 0 } },
	{ TUNNEL_ACCEPT, .answer = { "id" } },
	{ TUNNEL_START, .order = { "id", "shop", "v1", "prod", true, 300, 60 } },
	{ TUNNEL_DECLINE, .answer = { "id", WHY_REFUSED, { "twins" } } },
	{ TUNNEL_ENROLL, .enrollment = { "acme", "node", { 1 }, { 2 } } },
	{ TUNNEL_ANNOUNCE, .order = { "id", "shop", "v2", "", false, 60, 5 } },
};

START_TEST(every_message_reads_back_whole_and_only_in_its_place)
{
	ck_assert_int_eq(ARRAY_SIZE(samples), TUNNEL_TYPE_COUNT);
	for (size_t i = 0; i < ARRAY_SIZE(samples); i++) {
		auto_free char *text = tunnel_encode(&samples[i]);
		uint32_t own = TUNNEL_BIT(samples[i].type);
		struct tunnel_message message;

		ck_assert_int_eq(tunnel_decode(text, strlen(text), own, &message, &error), 0);
		ck_assert_mem_eq(&message, &samples[i], sizeof(message));
		ck_assert_int_eq(tunnel_decode(text, strlen(text), ~own, &message, &error), -EBADMSG);
		for (size_t size = 0; size < strlen(text); size++)
			ck_assert_int_eq(tunnel_decode(text, size, ANY_TYPE, &message, &error), -EBADMSG);
	}
}
END_TEST

START_TEST(a_repeated_key_and_a_newer_protocol_are_refused)
{
	static const char repeated[] = "{\"type\": \"accept\", \"id\": \"a\", \"id\": \"b\"}";
	static const char newer[] = "{\"type\": \"hello\", \"protocol\": 2, \"novelty\": 1}";
	struct tunnel_message message;

	ck_assert_int_eq(tunnel_decode(repeated, strlen(repeated), ANY_TYPE, &message, &error), -EBADMSG);
	ck_assert_int_eq(tunnel_decode(newer, strlen(newer), ANY_TYPE, &message, &error), -EPROTONOSUPPORT);
	ck_assert_str_eq(error.text, "the agent speaks protocol 2, and the hub protocol 1: upgrade the hub");
}
END_TEST

START_TEST(a_proof_covers_each_field_and_its_length)
{
	struct tunnel_enrollment enrollment = { "ab", "c" };
	struct tunnel_hello hello = { 1, "ab", "c", "hub:1" }, shifted = { 1, "a", "bc", "hub:1" };
	uint8_t secret[crypto_sign_SECRETKEYBYTES], nonce[TUNNEL_NONCE_BYTES] = { 1 };

	ck_assert_int_ge(sodium_init(), 0);
	crypto_sign_keypair(enrollment.public_key, secret);
	proof_sign_enrollment(&enrollment, secret);
	proof_sign_hello(&hello, nonce, secret);
	ck_assert(proof_holds_for_enrollment(&enrollment));
	ck_assert(proof_holds_for_hello(&hello, nonce, enrollment.public_key));

	memcpy(shifted.signature, hello.signature, sizeof(hello.signature));
	ck_assert(!proof_holds_for_hello(&shifted, nonce, enrollment.public_key));
	ck_assert(!proof_holds_for_hello(&hello, (uint8_t[TUNNEL_NONCE_BYTES]){ 2 }, enrollment.public_key));
	hello.host[0] = 'p';
	ck_assert(!proof_holds_for_hello(&hello, nonce, enrollment.public_key));
	enrollment.instance[0] = 'd';
	ck_assert(!proof_holds_for_enrollment(&enrollment));
}
END_TEST

struct end {
	int fd, heard;
	struct websocket *websocket;
};

static ssize_t receive_a_byte(void *end, void *bytes, size_t size __attribute__((unused)))
{
	ssize_t got = recv(((struct end *)end)->fd, bytes, 1, MSG_DONTWAIT);

	return got < 0 ? -errno : got;
}

static ssize_t send_bytes(void *end, const void *bytes, size_t size)
{
	ssize_t sent = send(((struct end *)end)->fd, bytes, size, MSG_DONTWAIT | MSG_NOSIGNAL);

	return sent < 0 ? -errno : sent;
}

static int hear(void *end, const void *text, size_t size, struct error *problem)
{
	struct tunnel_message message;

	((struct end *)end)->heard++;
	return tunnel_decode(text, size, ANY_TYPE, &message, problem);
}

static void join(struct end ends[2])
{
	int fds[2];

	ck_assert_int_eq(socketpair(AF_UNIX, SOCK_STREAM, 0, fds), 0);
	for (int i = 0; i < 2; i++) {
		struct websocket_peer peer = { receive_a_byte, send_bytes, hear, &ends[i], i };

		ends[i] = (struct end){ fds[i] };
		ck_assert_int_eq(websocket_new(&peer, &ends[i].websocket), 0);
	}
}

START_TEST(last_words_arrive_before_the_goodbye)
{
	char accept[WEBSOCKET_ACCEPT_SIZE];
	struct end ends[2];

	websocket_accept_key("dGhlIHNhbXBsZSBub25jZQ==", accept); /* the example in RFC 6455 */
	ck_assert_str_eq(accept, "s3pPLMBiTxaQ9kYGzzhZRbK+xOo=");
	join(ends);

	auto_release(websocket_freep) struct websocket *hub = ends[0].websocket, *agent = ends[1].websocket;
	uint64_t made_ns = websocket_heard_ns(agent);

	ck_assert(websocket_ping(agent) == 0 && websocket_wants_to_write(agent));
	ck_assert(websocket_pump(agent, &error) == 0 && websocket_pump(hub, &error) == 0);
	ck_assert(websocket_pump(agent, &error) == 0 && websocket_heard_ns(agent) > made_ns);
	ck_assert_int_eq(websocket_send(hub, &samples[TUNNEL_REFUSED]), 0);
	websocket_say_goodbye(hub);
	ck_assert_int_eq(websocket_flush(hub, &error), 0);
	ck_assert(websocket_pump(agent, &error) == -EPIPE && ends[1].heard == 1);
}
END_TEST

START_TEST(a_peer_that_never_reads_is_given_up_and_one_that_never_pauses_takes_turns)
{
	struct end ends[2];
	int result;

	join(ends);

	auto_release(websocket_freep) struct websocket *hub = ends[0].websocket, *agent = ends[1].websocket;

	do {
		for (int i = 0; i < 100; i++)
			websocket_send(hub, &samples[TUNNEL_OFFER]);
	} while ((result = websocket_flush(hub, &error)) == 0);
	ck_assert_int_eq(result, -ENOBUFS);
	ck_assert_int_eq(websocket_pump(agent, &error), 1);
}
END_TEST

static struct capture *make_capture(const char *version)
{
	auto_json json_t *meta =
		json_pack("{si ss ss ss ss s{s{ss}}}", "format", 1, "workload", "shop", "env", "", "version",
			  version, "kind", "head", "axes", "cpu", "state", "complete");
	auto_profile struct profile *profile = NULL;
	auto_buffer struct buffer pprof = {};
	struct capture *capture;

	ck_assert(profile_new(&profile) == 0 && profile_add_type(profile, "samples", "count") >= 0);
	ck_assert(pprof_encode(profile, &pprof) == 0 && capture_new("test", meta, &capture, &error) == 0);
	ck_assert_int_eq(capture_add_pprof(capture, "cpu", pprof.items, pprof.count, &error), 0);
	return capture;
}

static int try_result(const void *bytes, size_t size)
{
	auto_release(result_release) struct result result = {};

	return bundle_read_result(bytes, size, &result, &error);
}

static int try_baseline(const void *bytes, size_t size)
{
	auto_release(baseline_release) struct baseline baseline = {};

	return bundle_read_baseline(bytes, size, &baseline, &error);
}

static void assert_robust(struct buffer *bundle, int (*try)(const void *bytes, size_t size))
{
	unsigned int seed = 1;

	ck_assert_int_gt(bundle->count, 0);
	for (size_t size = 0; size < bundle->count; size++)
		ck_assert_int_lt(try(bundle->items, size), 0);
	for (int round = 0; round < DAMAGE_ROUNDS; round++) {
		uint8_t *byte = &bundle->items[rand_r(&seed) % bundle->count], before = *byte;

		*byte = rand_r(&seed);
		*error.text = '\0';
		ck_assert(try(bundle->items, bundle->count) == 0 || *error.text);
		*byte = before;
	}
	ck_assert(buffer_append(bundle, "", 1) == 0 && try(bundle->items, bundle->count) == -EBADMSG);
}

START_TEST(a_result_reads_back_and_survives_damage)
{
	auto_release(result_release) struct result back = {},
						   sent = { OUTCOME_PUSHED,
							    {},
							    make_capture("v2"),
							    { strdup("v1"), true,
							      json_pack("{ss}", "verdict", "unchanged") } };
	auto_buffer struct buffer bundle = {};

	ck_assert(bundle_write_result(&sent, &bundle) == 0);
	ck_assert_int_eq(bundle_read_result(bundle.items, bundle.count, &back, &error), 0);
	ck_assert(back.entry.is_mislabelled && equals(back.entry.baseline, "v1"));
	ck_assert(json_equal(back.entry.diff, sent.entry.diff) &&
		  json_equal(back.capture->meta, sent.capture->meta));
	assert_robust(&bundle, try_result);

	bundle.count = 0;
	json_object_set_new(sent.entry.diff, "notes", json_pack("[s]", "\x1b[2J"));
	ck_assert(bundle_write_result(&sent, &bundle) == 0 && try_result(bundle.items, bundle.count) < 0);
	ck_assert_str_eq(error.text, "the bundle has JSON that is invalid, unprintable or over 4 MiB");
}
END_TEST

START_TEST(a_baseline_reads_back_and_survives_damage)
{
	auto_release(
		baseline_release) struct baseline back = {},
						  sent = { { strdup("v1") },
							   { { make_capture("v1"), make_capture("v1") }, 2 },
							   { { make_capture("v2") }, 1 } };
	auto_buffer struct buffer bundle = {};

	ck_assert(bundle_write_baseline(&sent, &bundle) == 0);
	ck_assert_int_eq(bundle_read_baseline(bundle.items, bundle.count, &back, &error), 0);
	ck_assert(back.base.count == 2 && back.earlier.count == 1);
	ck_assert_str_eq(back.earlier.captures[0]->source, "v2");
	assert_robust(&bundle, try_baseline);
}
END_TEST

UNIT_TESTS("tunnel", every_message_reads_back_whole_and_only_in_its_place,
	   a_repeated_key_and_a_newer_protocol_are_refused, a_proof_covers_each_field_and_its_length,
	   last_words_arrive_before_the_goodbye,
	   a_peer_that_never_reads_is_given_up_and_one_that_never_pauses_takes_turns,
	   a_result_reads_back_and_survives_damage, a_baseline_reads_back_and_survives_damage)
