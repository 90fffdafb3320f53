#include "witness/hub/listener.h"

#include <stdio.h>

#include "common/text.h"

DEFINE_RELEASE(struct addrinfo *, freeaddrinfo)

int listener_parse(const char *text, struct listen_address *ret, struct error *error)
{
	const char *colon = strrchr(text, ':');
	bool has_brackets = *text == '[' && colon && colon[-1] == ']';
	int64_t port;

	if (!colon || text_to_integer(colon + 1, 0, UINT16_MAX, &port) < 0 ||
	    (!has_brackets && strchr(text, ':') != colon))
		return error_set(error, -EINVAL, "'%s' is not HOST:PORT, such as 127.0.0.1:4747 or [::]:4747",
				 text);
	snprintf(ret->host, sizeof(ret->host), "%.*s", (int)(colon - text) - 2 * has_brackets,
		 text + has_brackets);
	snprintf(ret->port, sizeof(ret->port), "%d", (int)port);
	return 0;
}

static void describe(const struct sockaddr *address, socklen_t size, struct listener *listener)
{
	char host[NI_MAXHOST] = "", port[NI_MAXSERV] = "";

	getnameinfo(address, size, host, sizeof(host), port, sizeof(port), NI_NUMERICHOST | NI_NUMERICSERV);
	snprintf(listener->name, sizeof(listener->name), strchr(host, ':') ? "[%s]:%s" : "%s:%s", host, port);
	listener->is_loopback = starts_with(host, "127.") || equals(host, "::1");
}

int listener_bind(const struct listen_address *address, struct listener *ret, struct error *error)
{
	const struct addrinfo hints = { .ai_flags = AI_PASSIVE | AI_NUMERICSERV, .ai_socktype = SOCK_STREAM };
	auto_release(freeaddrinfop) struct addrinfo *found = NULL;
	int code = getaddrinfo(*address->host ? address->host : NULL, address->port, &hints, &found);
	struct sockaddr_storage bound;
	socklen_t size = sizeof(bound);

	if (code != 0)
		return error_set(error, -EINVAL, "cannot listen on %s: %s", address->host,
				 gai_strerror(code));
	describe(found->ai_addr, found->ai_addrlen, ret);

	auto_close int fd = socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

	if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)) < 0 ||
	    bind(fd, found->ai_addr, found->ai_addrlen) < 0 ||
	    getsockname(fd, (struct sockaddr *)&bound, &size) < 0)
		return error_set(error, -errno, "cannot listen on %s: %m", ret->name);
	describe((struct sockaddr *)&bound, size, ret);
	ret->fd = take_fd(&fd);
	return 0;
}
