#include "witness/hub/upgrade.h"

#include <microhttpd.h>
#include <netinet/in.h>
#include <netinet/tcp.h>

#include "witness/hub/server.h"
#include "witness/tunnel/websocket.h"

#define KEY_LENGTH 24

/* A request's state in the server starts with its call. */
static void on_upgraded(void *taker, struct MHD_Connection *connection, void *state,
			const char *early_bytes __attribute__((unused)), size_t early_size, MHD_socket fd,
			struct MHD_UpgradeResponseHandle *handle)
{
	const struct call *call = state;
	/* The hub speaks first, so nothing may come early. */
	struct upgraded *upgraded = early_size ? NULL : malloc(sizeof(*upgraded));

	if (!upgraded) {
		MHD_upgrade_action(handle, MHD_UPGRADE_ACTION_CLOSE);
		return;
	}

	int network_fd = MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;

	*upgraded = (struct upgraded){ fd, network_fd, .hub = call->hub, .handle = handle };
	snprintf(upgraded->host, sizeof(upgraded->host), "%s", call_header(call, MHD_HTTP_HEADER_HOST) ?: "");
	setsockopt(network_fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
	/* The library keeps a closed connection until its last bytes are sent, which could be never. */
	setsockopt(network_fd, IPPROTO_TCP, TCP_USER_TIMEOUT, &(int){ TUNNEL_SILENCE_SEC * 1000 },
		   sizeof(int));
	((const struct upgrade_taker *)taker)->take(upgraded);
}

int upgrade_call(struct call *call, const struct upgrade_taker *taker, struct error *error)
{
	const char *key = call_header(call, MHD_HTTP_HEADER_SEC_WEBSOCKET_KEY) ?: "";
	char accept[WEBSOCKET_ACCEPT_SIZE];

	if (strcasecmp(call_header(call, MHD_HTTP_HEADER_UPGRADE) ?: "", "websocket") != 0 ||
	    !equals(call_header(call, MHD_HTTP_HEADER_SEC_WEBSOCKET_VERSION) ?: "", "13") ||
	    strlen(key) != KEY_LENGTH)
		return error_set(error, -EINVAL,
				 "this route takes a WebSocket; a proxy must pass the Upgrade header on");
	call->response = MHD_create_response_for_upgrade(on_upgraded, (void *)taker);
	if (!call->response)
		return error_set(error, -ENOMEM, "out of memory");
	call->status = MHD_HTTP_SWITCHING_PROTOCOLS;
	websocket_accept_key(key, accept);
	call_add_header(call, MHD_HTTP_HEADER_UPGRADE, "websocket");
	call_add_header(call, MHD_HTTP_HEADER_SEC_WEBSOCKET_ACCEPT, accept);
	return 0;
}

static void give_back(struct job *job)
{
	auto_free struct upgraded *upgraded = owner_of(job, struct upgraded, job);

	MHD_upgrade_action(upgraded->handle, MHD_UPGRADE_ACTION_CLOSE);
}

/* From another thread, the library could free the connection in the middle of the call. */
void upgraded_close(struct upgraded *upgraded)
{
	upgraded->job.run = give_back;
	server_post(upgraded->hub->server, &upgraded->job);
}
