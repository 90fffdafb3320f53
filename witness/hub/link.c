#include "witness/hub/link.h"

#include <sys/epoll.h>

#include "witness/hub/agents.h"
#include "witness/hub/sessions.h"
#include "witness/log.h"

static ssize_t receive_bytes(void *link, void *bytes, size_t size)
{
	return upgraded_receive(((struct link *)link)->upgraded, bytes, size);
}

static ssize_t send_bytes(void *link, const void *bytes, size_t size)
{
	return upgraded_send(((struct link *)link)->upgraded, bytes, size);
}

static int watch(struct link *link, int operation)
{
	struct epoll_event event = { EPOLLIN | (link->awaits_room ? EPOLLOUT : 0), { .ptr = link } };

	return epoll_ctl(link->owner->epoll_fd, operation, link->upgraded->fd, &event) < 0 ? -errno : 0;
}

void link_end(struct link *link, const char *why)
{
	if (link_has_ended(link))
		return;
	snprintf(link->end, sizeof(link->end), "%s", why);
	watch(link, EPOLL_CTL_DEL);
	if (link->agent.serial)
		sessions_close(link->upgraded->hub->sessions, link->agent.serial);
}

/* Epoll cannot see bytes that TLS holds, so a link with some waits for room to write, which it has. */
static void after_writing(struct link *link, int result, const struct error *error)
{
	if (result < 0)
		link_end(link, error->text);
	if (link_has_ended(link) ||
	    link->awaits_room == (link->has_unread || websocket_wants_to_write(link->websocket)))
		return;
	link->awaits_room = !link->awaits_room;
	watch(link, EPOLL_CTL_MOD);
}

void link_send(struct link *link, const struct tunnel_message *message)
{
	struct error error;

	if (link_has_ended(link))
		return;
	if (websocket_send(link->websocket, message) < 0)
		return link_end(link, "a message could not be queued");
	if (!link->is_reading)
		after_writing(link, websocket_flush(link->websocket, &error), &error);
}

void link_refuse(struct link *link, const char *why, bool is_final)
{
	struct tunnel_message message = { TUNNEL_REFUSED, .refused.is_final = is_final };

	error_format(&message.refused.reason, "%s", why);
	link_send(link, &message);
	link_end(link, message.refused.reason.text);
}

static bool names_host(const char *name, const char *host_and_port)
{
	size_t length = strlen(name);

	return strncasecmp(host_and_port, name, length) == 0 &&
	       (host_and_port[length] == ':' || !host_and_port[length]);
}

static int check_host(const struct link *link, const char *host, struct error *error)
{
	const char *const *names = link->upgraded->hub->host_names;

	if (!*names && !(*link->upgraded->host && names_host(link->upgraded->host, host)))
		return error_set(error, -EINVAL,
				 "the hello is for %s, but the Host header is %s; a hub behind a proxy needs "
				 "--host-name",
				 host, link->upgraded->host);
	for (const char *const *name = names; *name; name++)
		if (names_host(*name, host))
			return 0;
	return *names ? error_set(error, -EINVAL, "this hub is not known as %s", host) : 0;
}

static int identify(struct link *link, const struct tunnel_hello *hello, struct error *error)
{
	auto_unlock sqlite3 *db = control_lock(link->upgraded->hub->control);

	return agents_identify(db, hello, link->nonce, &link->agent, error);
}

static int greet(struct link *link, const struct tunnel_hello *hello, struct error *error)
{
	struct tunnel_message welcome = { TUNNEL_WELCOME };
	int result = check_host(link, hello->host, error) ?: identify(link, hello, error);

	result = result ?: link->owner->on_hello(link->owner, link, hello, error);
	if (result == 0 && sessions_open(link->upgraded->hub->sessions, &link->agent, welcome.session) < 0)
		result = error_set(error, -ENOMEM, "out of memory");
	if (result == 0)
		link_send(link, &welcome);
	return result;
}

static int on_text(void *context, const void *text, size_t size, struct error *error)
{
	struct link *link = context;
	struct tunnel_message message;
	bool is_known = link->agent.serial;
	uint32_t allowed =
		is_known ? TUNNEL_BIT(TUNNEL_ACCEPT) | TUNNEL_BIT(TUNNEL_DECLINE) : TUNNEL_BIT(TUNNEL_HELLO);

	if (link_has_ended(link))
		return 0;

	int result = tunnel_decode(text, size, allowed, &message, error);

	if (result == 0 && is_known)
		link->owner->on_answer(link->owner, link, &message);
	else if (result == 0)
		result = greet(link, &message.hello, error);
	if (result == -EIO)
		log_line("cannot take an agent's hello: %s", error->text);
	if (result < 0)
		link_refuse(link, result == -EIO ? "the hub has failed; its log says why" : error->text,
			    result == -EKEYREJECTED);
	return result;
}

void link_pump(struct link *link)
{
	struct error error;

	if (link_has_ended(link))
		return;
	link->is_reading = true;

	int result = websocket_pump(link->websocket, &error);

	link->is_reading = false;
	link->has_unread = result > 0;
	after_writing(link, result, &error);
}

void link_check_deadline(struct link *link, uint64_t now_ns)
{
	if (!link->agent.serial && now_ns > link->opened_ns + TUNNEL_ANSWER_SEC * NS_PER_SEC)
		link_end(link, "it sent no hello");
	else if (now_ns > websocket_heard_ns(link->websocket) + TUNNEL_SILENCE_SEC * NS_PER_SEC)
		link_end(link, "it has gone silent");
}

struct link *link_new(struct link_owner *owner, struct upgraded *upgraded)
{
	struct link *link = malloc(sizeof(*link));
	struct tunnel_message challenge = { TUNNEL_CHALLENGE };

	if (link)
		*link = (struct link){ owner, upgraded, .opened_ns = clock_ns(CLOCK_MONOTONIC) };
	if (!link || websocket_new(&(struct websocket_peer){ receive_bytes, send_bytes, on_text, link },
				   &link->websocket) < 0) {
		free(link);
		upgraded_close(upgraded);
		return NULL;
	}
	if (watch(link, EPOLL_CTL_ADD) < 0)
		link_end(link, "it cannot be watched");
	randombytes_buf(link->nonce, sizeof(link->nonce));
	memcpy(challenge.nonce, link->nonce, sizeof(link->nonce));
	link_send(link, &challenge);
	return link;
}

void link_free(struct link *link)
{
	link_end(link, "the hub is stopping");
	websocket_say_goodbye(link->websocket);
	websocket_flush(link->websocket, &(struct error){});
	websocket_free(link->websocket);
	upgraded_close(link->upgraded);
	free(link);
}
