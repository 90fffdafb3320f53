#include "witness/agent/uplink.h"

#include <stdio.h>
#include <sys/eventfd.h>

#include "witness/agent/line.h"
#include "witness/backoff.h"
#include "witness/deadline.h"
#include "witness/log.h"
#include "witness/notify.h"
#include "witness/tunnel/proof.h"
#include "witness/tunnel/websocket.h"

/* A tunnel that closes sooner, as when two agents share a key, does not shorten the next wait. */
#define STEADY_NS (2 * NS_PER_SEC)

enum stage {
	AWAITING_CHALLENGE,
	AWAITING_WELCOME,
	SERVING,
};

struct session {
	struct uplink *link;
	struct line line;
	struct websocket *websocket;
	enum stage stage;
	uint64_t opened_ns, next_ping_ns;
};

static ssize_t receive_bytes(void *session, void *bytes, size_t size)
{
	return line_receive(&((struct session *)session)->line, bytes, size);
}

static ssize_t send_bytes(void *session, const void *bytes, size_t size)
{
	return line_send(&((struct session *)session)->line, bytes, size);
}

static int say(struct session *session, const struct tunnel_message *message, struct error *error)
{
	if (websocket_send(session->websocket, message) < 0)
		return error_set(error, -EPIPE, "cannot answer the hub");
	return websocket_flush(session->websocket, error);
}

static int on_challenge(struct session *session, const uint8_t *nonce, struct error *error)
{
	const struct identity *identity = session->link->identity;
	struct tunnel_message message = { TUNNEL_HELLO,
					  .hello = { TUNNEL_PROTOCOL, .version = WITNESS_VERSION } };
	struct tunnel_hello *hello = &message.hello;

	memcpy(hello->tenant, identity->tenant, TUNNEL_NAME_SIZE);
	memcpy(hello->instance, identity->instance, TUNNEL_NAME_SIZE);
	snprintf(hello->host, sizeof(hello->host), "%s", line_host(&session->line));
	runner_list_holding(session->link->admission->runner, &hello->holding);
	proof_sign_hello(hello, nonce, identity->secret_key);
	session->stage = AWAITING_WELCOME;
	return say(session, &message, error);
}

/* Failing to note it costs little: the hub knows the key, and says so again. */
static void note_enrollment(struct uplink *link)
{
	struct identity *identity = link->identity;
	struct error error;

	identity->is_enrolled = true;
	if (identity_store(identity, &error) < 0)
		log_line("%s", error.text);
	enrollment_release(link->enrollment);
	log_line("enrolled as '%s' of tenant '%s'; the bootstrap token is no longer needed",
		 identity->instance, identity->tenant);
}

static int on_welcome(struct session *session, const char *token)
{
	struct uplink *link = session->link;

	if (!link->identity->is_enrolled)
		note_enrollment(link);
	session->stage = SERVING;
	courier_set_session(link->courier, token);
	notify_service_manager("STATUS=connected to %s", line_host(&session->line));
	notify_service_manager("READY=1");
	log_line("connected to %s as '%s' of tenant '%s'", line_host(&session->line),
		 link->identity->instance, link->identity->tenant);
	return 0;
}

static int on_refused(const struct session *session, const struct tunnel_refusal *refusal,
		      struct error *error)
{
	const struct identity *identity = session->link->identity;

	if (!refusal->is_final)
		return error_set(error, -EACCES, "the hub refused the tunnel: %s", refusal->reason.text);
	return error_set(
		error, -EKEYREJECTED,
		"the hub refuses this agent: %.400s; to enroll anew, remove %s/identity.json and give it a bootstrap token",
		refusal->reason.text, identity->folder->path);
}

static int on_request(struct session *session, const struct tunnel_message *request, const struct error *flaw,
		      struct error *error)
{
	struct tunnel_message answer;

	return admission_consider(session->link->admission, request, flaw, &answer)
		       ? say(session, &answer, error)
		       : 0;
}

static int on_text(void *context, const void *text, size_t size, struct error *error)
{
	static const uint32_t allowed[] = {
		[AWAITING_CHALLENGE] = TUNNEL_BIT(TUNNEL_CHALLENGE),
		[AWAITING_WELCOME] = TUNNEL_BIT(TUNNEL_WELCOME),
		[SERVING] = TUNNEL_BIT(TUNNEL_OFFER) | TUNNEL_BIT(TUNNEL_START),
	};
	struct session *session = context;
	struct tunnel_message message;
	struct error flaw;
	int result = tunnel_decode(text, size, allowed[session->stage] | TUNNEL_BIT(TUNNEL_REFUSED), &message,
				   &flaw);

	if (result == -EINVAL && (allowed[SERVING] & TUNNEL_BIT(message.type)) && *message.order.id)
		return on_request(session, &message, &flaw, error);
	if (result < 0)
		return error_set(error, -EPROTO, "the hub broke the protocol: %s", flaw.text);
	switch (message.type) {
	case TUNNEL_CHALLENGE:
		return on_challenge(session, message.nonce, error);
	case TUNNEL_WELCOME:
		return on_welcome(session, message.session);
	case TUNNEL_REFUSED:
		return on_refused(session, &message.refused, error);
	default:
		return on_request(session, &message, NULL, error);
	}
}

/* Keeps the heartbeat, and waits for the next thing to do. */
static int rest(struct session *session, bool has_more, struct error *error)
{
	struct websocket *websocket = session->websocket;
	unsigned int patience_sec = session->stage == SERVING ? TUNNEL_SILENCE_SEC : TUNNEL_ANSWER_SEC;
	uint64_t now_ns = clock_ns(CLOCK_MONOTONIC),
		 deadline_ns =
			 (session->stage == SERVING ? websocket_heard_ns(websocket) : session->opened_ns) +
			 patience_sec * NS_PER_SEC;

	if (now_ns >= deadline_ns)
		return error_set(error, -ETIMEDOUT, "the hub has not answered for %u s", patience_sec);
	if (now_ns >= session->next_ping_ns) {
		websocket_ping(websocket);
		session->next_ping_ns = now_ns + TUNNEL_PING_SEC * NS_PER_SEC;
	}

	struct pollfd fds[] = { { session->link->thread.stop_fd, POLLIN },
				{ session->line.fd,
				  POLLIN | (websocket_wants_to_write(websocket) ? POLLOUT : 0) } };

	poll_until(fds, ARRAY_SIZE(fds), has_more ? 0 : MIN(deadline_ns, session->next_ping_ns));
	return fds[0].revents ? -ECANCELED : 0;
}

static int converse(struct session *session, struct error *error)
{
	const struct websocket_peer peer = { receive_bytes, send_bytes, on_text, session, true };
	int result = 0;

	if (websocket_new(&peer, &session->websocket) < 0)
		return error_set(error, -ENOMEM, "out of memory");
	session->opened_ns = clock_ns(CLOCK_MONOTONIC);
	session->next_ping_ns = session->opened_ns + TUNNEL_PING_SEC * NS_PER_SEC;
	while (result == 0 && (result = websocket_pump(session->websocket, error)) >= 0)
		result = rest(session, result > 0, error);
	websocket_say_goodbye(session->websocket);
	websocket_flush(session->websocket, &(struct error){});
	websocket_free(session->websocket);
	return result;
}

struct dialling {
	struct session *session;
	struct error *error;
	int result;
};

static void *dial(void *context)
{
	struct dialling *dialling = context;
	struct session *session = dialling->session;

	dialling->result =
		line_dial(&session->line, session->link->url, session->link->thread.stop_fd, dialling->error);
	return NULL;
}

/* It ends only in an error. */
static int hold_tunnel(struct uplink *link, uint32_t *ceiling_ms, struct error *error)
{
	struct session session = { link };
	struct dialling dialling = { &session, error };

	thread_call_and_trim(dial, &dialling);

	int result = dialling.result ?: converse(&session, error);

	courier_set_session(link->courier, "");
	line_close(&session.line);
	if (session.stage == SERVING && clock_ns(CLOCK_MONOTONIC) - session.opened_ns > STEADY_NS)
		*ceiling_ms = 0;
	if (result == -ECANCELED || result == -EKEYREJECTED)
		return result;
	return error_set(error, result, "%s: %s",
			 session.stage == SERVING ? "the tunnel closed" : "cannot open the tunnel",
			 error->text);
}

static int enroll(struct uplink *link, uint32_t *ceiling_ms, struct error *error)
{
	int result = enrollment_attempt(link->enrollment, link->identity, link->thread.stop_fd, error);

	if (result < 0)
		return error_set(error, result, "cannot enroll: %s", error->text);
	note_enrollment(link);
	*ceiling_ms = 0;
	return 0;
}

static void *keep(void *context)
{
	struct uplink *link = context;
	uint32_t ceiling_ms = 0;
	uint64_t pause_ns;

	link->admission->stop_fd = link->thread.stop_fd;
	do {
		struct error error;
		int result = link->enrollment->remote ? enroll(link, &ceiling_ms, &error) : 0;

		result = result ?: hold_tunnel(link, &ceiling_ms, &error);
		if (result == -EKEYREJECTED) {
			link->refusal = error;
			eventfd_write(link->thread.stop_fd, 1);
		}
		if (result == -EKEYREJECTED || result == -ECANCELED)
			break;
		pause_ns = backoff_next_ns(&ceiling_ms);
		notify_service_manager("STATUS=no request can arrive: %s", error.text);
		log_line("%s; no request can arrive until the next try, in %.1f s", error.text,
			 (double)pause_ns / NS_PER_SEC);
	} while (thread_sleep_until(&link->thread, clock_ns(CLOCK_MONOTONIC) + pause_ns));
	return NULL;
}

int uplink_start(struct uplink *link, struct error *error)
{
	return thread_start(&link->thread, keep, link, error);
}
