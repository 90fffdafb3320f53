#include "witness/hub/upgrade.h"

#include <gnutls/gnutls.h>
#include <microhttpd.h>
#include <netinet/in.h>
#include <netinet/tcp.h>

#include "witness/hub/server.h"
#include "witness/tunnel/websocket.h"

#define KEY_LENGTH 24

static ssize_t from_tls(ssize_t count)
{
	if (count >= 0)
		return count;
	return count == GNUTLS_E_AGAIN || count == GNUTLS_E_INTERRUPTED ? -EAGAIN : -EPIPE;
}

static ssize_t from_system(ssize_t count)
{
	return count < 0 ? -errno : count;
}

ssize_t upgraded_receive(struct upgraded *upgraded, void *bytes, size_t size)
{
	return upgraded->tls ? from_tls(gnutls_record_recv(upgraded->tls, bytes, size))
			     : from_system(recv(upgraded->fd, bytes, size, 0));
}

ssize_t upgraded_send(struct upgraded *upgraded, const void *bytes, size_t size)
{
	return upgraded->tls ? from_tls(gnutls_record_send(upgraded->tls, bytes, size))
			     : from_system(send(upgraded->fd, bytes, size, 0));
}

static int switch_protocols(struct upgraded *upgraded, const char *key)
{
	char accept[WEBSOCKET_ACCEPT_SIZE], reply[160];

	websocket_accept_key(key, accept);

	int size =
		snprintf(reply, sizeof(reply),
			 "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n"
			 "Sec-WebSocket-Accept: %s\r\n\r\n",
			 accept);

	setsockopt(upgraded->fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
	return upgraded_send(upgraded, reply, size) == size ? 0 : -EAGAIN;
}

int upgrade_call(struct call *call, struct upgraded **ret, struct error *error)
{
	const char *key = call_header(call, MHD_HTTP_HEADER_SEC_WEBSOCKET_KEY) ?: "";

	if (strcasecmp(call_header(call, MHD_HTTP_HEADER_UPGRADE) ?: "", "websocket") != 0 ||
	    !equals(call_header(call, MHD_HTTP_HEADER_SEC_WEBSOCKET_VERSION) ?: "", "13") ||
	    strlen(key) != KEY_LENGTH)
		return error_set(error, -EINVAL,
				 "this route takes a WebSocket; a proxy must pass the Upgrade header on");

	auto_free struct upgraded *upgraded = malloc(sizeof(*upgraded));
	const union MHD_ConnectionInfo *tls =
		MHD_get_connection_info(call->connection, MHD_CONNECTION_INFO_GNUTLS_SESSION);

	if (!upgraded)
		return error_set(error, -ENOMEM, "out of memory");
	*upgraded = (struct upgraded){
		.fd = MHD_get_connection_info(call->connection, MHD_CONNECTION_INFO_CONNECTION_FD)
			      ->connect_fd,
		.hub = call->hub,
		.connection = call->connection,
		.tls = tls ? tls->tls_session : NULL,
	};
	snprintf(upgraded->host, sizeof(upgraded->host), "%s", call_header(call, MHD_HTTP_HEADER_HOST) ?: "");
	if (switch_protocols(upgraded, key) < 0)
		return error_set(error, -EAGAIN, "the connection has no room for a tunnel");
	call->status = MHD_HTTP_SWITCHING_PROTOCOLS;
	MHD_suspend_connection(call->connection);
	*ret = take_pointer(upgraded);
	return 0;
}

/* The server then finds a call with no reply, and closes it. */
static void give_back(struct job *job)
{
	auto_free struct upgraded *upgraded = owner_of(job, struct upgraded, job);

	MHD_resume_connection(upgraded->connection);
}

void upgraded_close(struct upgraded *upgraded)
{
	upgraded->job.run = give_back;
	server_post(upgraded->hub->server, &upgraded->job);
}
