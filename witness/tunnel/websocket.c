#include "witness/tunnel/websocket.h"

#include <nettle/sha1.h>
#include <wslay/wslay.h>

#define ACCEPT_SUFFIX "258EAFA5-E914-47DA-95CA-C5AB0DC85B11" /* RFC 6455 */
#define TURN_BYTES (64 * KIB)
#define BACKLOG_MAX (256 * KIB)

struct websocket {
	struct websocket_peer peer;
	wslay_event_context_ptr frames;
	/* wslay writes a frame in pieces, and puts a close ahead of messages. Here they are whole and in
	 * order. */
	struct buffer backlog;
	uint64_t heard_ns;

	/* During a pump. */
	struct error *error;
	size_t turn_left;
	bool is_drained;
	int result;
};

void websocket_accept_key(const char *key, char accept[WEBSOCKET_ACCEPT_SIZE])
{
	uint8_t digest[SHA1_DIGEST_SIZE];
	struct sha1_ctx hash;

	sha1_init(&hash);
	sha1_update(&hash, strlen(key), (const uint8_t *)key);
	sha1_update(&hash, strlen(ACCEPT_SUFFIX), (const uint8_t *)ACCEPT_SUFFIX);
	sha1_digest(&hash, sizeof(digest), digest);
	sodium_bin2base64(accept, WEBSOCKET_ACCEPT_SIZE, digest, sizeof(digest),
			  sodium_base64_VARIANT_ORIGINAL);
}

static int lost(struct error *error)
{
	return error_set(error, -EPIPE, "the connection was lost");
}

static ssize_t on_receive(wslay_event_context_ptr frames, uint8_t *bytes, size_t size,
			  int flags __attribute__((unused)), void *context)
{
	struct websocket *websocket = context;

	wslay_event_set_error(frames, WSLAY_ERR_WOULDBLOCK);
	if (websocket->turn_left == 0 || websocket->result < 0)
		return -1;

	ssize_t got = websocket->peer.receive(websocket->peer.context, bytes, size);

	if (got > 0) {
		websocket->turn_left -= MIN((size_t)got, websocket->turn_left);
		return got;
	}
	websocket->is_drained = true;
	if (got != -EAGAIN)
		websocket->result = lost(websocket->error);
	return -1;
}

static ssize_t on_send(wslay_event_context_ptr frames, const uint8_t *bytes, size_t size,
		       int flags __attribute__((unused)), void *context)
{
	struct buffer *backlog = &((struct websocket *)context)->backlog;

	if (backlog->count + size <= BACKLOG_MAX && buffer_append(backlog, bytes, size) == 0)
		return size;
	wslay_event_set_error(frames, WSLAY_ERR_CALLBACK_FAILURE);
	return -1;
}

static int on_mask(wslay_event_context_ptr frames __attribute__((unused)), uint8_t *mask, size_t size,
		   void *context __attribute__((unused)))
{
	randombytes_buf(mask, size);
	return 0;
}

static void on_message(wslay_event_context_ptr frames __attribute__((unused)),
		       const struct wslay_event_on_msg_recv_arg *message, void *context)
{
	struct websocket *websocket = context;
	struct error *error = websocket->error;

	websocket->heard_ns = clock_ns(CLOCK_MONOTONIC);
	if (websocket->result < 0)
		return;
	if (message->opcode == WSLAY_TEXT_FRAME)
		websocket->result = websocket->peer.on_text(websocket->peer.context, message->msg,
							    message->msg_length, error);
	else if (message->opcode == WSLAY_BINARY_FRAME)
		websocket->result = error_set(error, -EPROTO, "the peer sent a binary message");
	else if (message->opcode == WSLAY_CONNECTION_CLOSE)
		websocket->result = error_set(error, -EPIPE, "the peer closed the connection");
}

int websocket_new(const struct websocket_peer *peer, struct websocket **ret)
{
	static const struct wslay_event_callbacks callbacks = { .recv_callback = on_receive,
								.send_callback = on_send,
								.genmask_callback = on_mask,
								.on_msg_recv_callback = on_message };
	auto_free struct websocket *websocket = calloc(1, sizeof(*websocket));

	if (!websocket ||
	    (peer->we_are_client ? wslay_event_context_client_init : wslay_event_context_server_init)(
		    &websocket->frames, &callbacks, websocket) != 0)
		return -ENOMEM;
	wslay_event_config_set_max_recv_msg_length(websocket->frames, TUNNEL_MESSAGE_MAX);
	websocket->peer = *peer;
	websocket->heard_ns = clock_ns(CLOCK_MONOTONIC);
	*ret = take_pointer(websocket);
	return 0;
}

void websocket_free(struct websocket *websocket)
{
	if (!websocket)
		return;
	wslay_event_context_free(websocket->frames);
	vec_free(&websocket->backlog);
	free(websocket);
}

static int queue(struct websocket *websocket, uint8_t opcode, const char *text)
{
	struct wslay_event_msg message = { opcode, (const uint8_t *)text, strlen(text) };
	int code = wslay_event_queue_msg(websocket->frames, &message);

	return code == 0 ? 0 : code == WSLAY_ERR_NOMEM ? -ENOMEM : -EPIPE;
}

int websocket_send(struct websocket *websocket, const struct tunnel_message *message)
{
	auto_free char *text = tunnel_encode(message);

	return text ? queue(websocket, WSLAY_TEXT_FRAME, text) : -ENOMEM;
}

int websocket_ping(struct websocket *websocket)
{
	return queue(websocket, WSLAY_PING, "");
}

void websocket_say_goodbye(struct websocket *websocket)
{
	wslay_event_send(websocket->frames);
	wslay_event_queue_close(websocket->frames, WSLAY_CODE_NORMAL_CLOSURE, NULL, 0);
}

int websocket_flush(struct websocket *websocket, struct error *error)
{
	struct buffer *backlog = &websocket->backlog;

	if (wslay_event_send(websocket->frames) != 0)
		return error_set(error, -ENOBUFS, "the peer has stopped reading");
	while (backlog->count) {
		ssize_t sent = websocket->peer.send(websocket->peer.context, backlog->items, backlog->count);

		if (sent <= 0)
			return sent == -EAGAIN ? 0 : lost(error);
		backlog->count -= sent;
		memmove(backlog->items, backlog->items + sent, backlog->count);
	}
	vec_free(backlog);
	return 0;
}

int websocket_pump(struct websocket *websocket, struct error *error)
{
	websocket->error = error;
	websocket->turn_left = TURN_BYTES;
	websocket->is_drained = false;
	/* poll() does not see what TLS has buffered, so read until there is nothing. */
	while (websocket->result >= 0 && websocket->turn_left && !websocket->is_drained) {
		bool is_sound =
			wslay_event_recv(websocket->frames) == 0 && wslay_event_want_read(websocket->frames);

		if (!is_sound && websocket->result >= 0)
			websocket->result = error_set(
				error, -EPROTO, "the peer sent a bad frame, or a message of over %zu KiB",
				TUNNEL_MESSAGE_MAX / KIB);
	}
	if (websocket->result >= 0)
		return websocket_flush(websocket, error) ?: !websocket->is_drained;
	/* Last words, such as a refusal, still go out. */
	websocket_flush(websocket, &(struct error){});
	return websocket->result;
}

bool websocket_wants_to_write(struct websocket *websocket)
{
	return websocket->backlog.count || wslay_event_want_write(websocket->frames);
}

uint64_t websocket_heard_ns(const struct websocket *websocket)
{
	return websocket->heard_ns;
}
