#include "witness/continuous/port.h"

#include <arpa/inet.h>
#include <microhttpd.h>

#include "witness/continuous/peer.h"
#include "witness/log.h"

#define CONNECTIONS_MAX 32
#define IDLE_SEC 10
#define PROFILES "/profiles"
#define TEXT "text/plain; charset=utf-8"

struct port {
	struct outlet *outlet;
	struct MHD_Daemon *daemon;
	char host[INET_ADDRSTRLEN];
};

/* Takes `body`, which is NULL when memory has run out. */
static enum MHD_Result reply(struct MHD_Connection *connection, unsigned int status, const char *type,
			     void *body, size_t size)
{
	struct MHD_Response *response =
		body ? MHD_create_response_from_buffer(size, body, MHD_RESPMEM_MUST_FREE) : NULL;

	if (!response) {
		free(body);
		return MHD_NO;
	}
	MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE, type);
	MHD_add_response_header(response, MHD_HTTP_HEADER_CACHE_CONTROL, "no-store");
	MHD_add_response_header(response, "X-Content-Type-Options", "nosniff");
	if (status == MHD_HTTP_METHOD_NOT_ALLOWED)
		MHD_add_response_header(response, MHD_HTTP_HEADER_ALLOW, "GET, HEAD");
	/* With this, go tool pprof shows the reason. */
	if (status != MHD_HTTP_OK)
		MHD_add_response_header(response, "X-Go-Pprof", "1");

	enum MHD_Result result = MHD_queue_response(connection, status, response);

	MHD_destroy_response(response);
	return result;
}

static enum MHD_Result refuse(struct MHD_Connection *connection, unsigned int status, const char *reason)
{
	char *line = NULL;
	int size = asprintf(&line, "%s\n", reason);

	return reply(connection, status, TEXT, size < 0 ? NULL : line, size);
}

/* A web page can point its own name at loopback, and the browser would then let it read our answers. */
static bool is_called_by_own_name(const struct port *port, struct MHD_Connection *connection)
{
	const char *const names[] = { port->host, "localhost", "127.0.0.1", "[::1]" };
	const char *host = MHD_lookup_connection_value(connection, MHD_HEADER_KIND, MHD_HTTP_HEADER_HOST);

	for (size_t i = 0; host && i < ARRAY_SIZE(names); i++) {
		size_t length = strlen(names[i]);

		if (strncasecmp(host, names[i], length) == 0 && (!host[length] || host[length] == ':'))
			return true;
	}
	return false;
}

/* Every user of the host can reach loopback, but a profile shows what another user's process does. */
static int check_reader(const struct config *config, struct MHD_Connection *connection, struct error *error)
{
	const json_t *reader;
	size_t index;
	uid_t uid;
	int result = peer_uid(
		MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd, &uid);

	if (result < 0)
		return error_set(error, result,
				 "cannot tell which user is asking (%s), so no profile is shown",
				 strerror(-result));
	json_array_foreach(config->reader_uids, index, reader)
		if (json_integer_value(reader) == uid)
			return 0;
	if (uid == 0 || uid == getuid())
		return 0;
	return error_set(error, -EACCES,
			 "uid %u may not read profiles; an administrator can add it to \"reader_uids\"", uid);
}

static enum MHD_Result serve_metrics(struct outlet *outlet, struct MHD_Connection *connection)
{
	char *text = NULL;
	size_t size = 0;
	FILE *out = open_memstream(&text, &size);

	if (!out)
		return MHD_NO;
	metrics_write(&outlet->metrics, outlet->exporters, out);
	fclose(out);
	return reply(connection, MHD_HTTP_OK, "text/plain; version=0.0.4; charset=utf-8", text, size);
}

static enum MHD_Result serve_list(struct outlet *outlet, struct MHD_Connection *connection)
{
	auto_json json_t *list = json_pack("{so}", "profiles", latest_list(&outlet->latest));
	char *text = json_dumps(list, JSON_INDENT(1) | JSON_SORT_KEYS);

	return reply(connection, MHD_HTTP_OK, "application/json", text, text ? strlen(text) : 0);
}

static enum MHD_Result add_wanted(void *wanted, enum MHD_ValueKind kind, const char *name, const char *value)
{
	(void)kind;
	/* go tool pprof adds this when it is given -seconds. */
	if (!equals(name, "seconds"))
		json_object_set_new_nocheck(wanted, name, json_string_nocheck(value ?: ""));
	return MHD_YES;
}

static enum MHD_Result serve_profile(struct outlet *outlet, struct MHD_Connection *connection,
				     const char *axis)
{
	auto_json json_t *wanted = json_object();
	auto_buffer struct buffer pprof = {};
	struct error error;

	if (!wanted)
		return MHD_NO;
	MHD_get_connection_values(connection, MHD_GET_ARGUMENT_KIND, add_wanted, wanted);

	int result = latest_merge(&outlet->latest, axis, wanted, &pprof, &error);

	if (result < 0)
		return refuse(connection,
			      result == -ENOENT	  ? MHD_HTTP_NOT_FOUND
			      : result == -EINVAL ? MHD_HTTP_BAD_REQUEST
						  : MHD_HTTP_INTERNAL_SERVER_ERROR,
			      error.text);
	return reply(connection, MHD_HTTP_OK, "application/octet-stream", take_pointer(pprof.items),
		     pprof.count);
}

static enum MHD_Result serve(void *context, struct MHD_Connection *connection, const char *path,
			     const char *method, const char *version, const char *upload, size_t *upload_size,
			     void **state)
{
	struct port *port = context;
	struct outlet *outlet = port->outlet;
	struct error error;

	(void)version, (void)upload, (void)upload_size, (void)state;
	if (!is_called_by_own_name(port, connection))
		return refuse(connection, MHD_HTTP_MISDIRECTED_REQUEST,
			      "the Host header must be localhost or the address that the agent listens on");
	if (!equals(method, MHD_HTTP_METHOD_GET) && !equals(method, MHD_HTTP_METHOD_HEAD))
		return refuse(connection, MHD_HTTP_METHOD_NOT_ALLOWED, "only GET is served here");

	with_lock(&outlet->mutex);

	if (equals(path, "/metrics"))
		return serve_metrics(outlet, connection);
	if (!equals(path, PROFILES) && !starts_with(path, PROFILES "/"))
		return refuse(connection, MHD_HTTP_NOT_FOUND,
			      "the paths here are /metrics, " PROFILES " and " PROFILES "/AXIS?LABEL=VALUE");
	if (check_reader(outlet->config, connection, &error) < 0)
		return refuse(connection, MHD_HTTP_FORBIDDEN, error.text);
	path += strlen(PROFILES);
	return *path && path[1] ? serve_profile(outlet, connection, path + 1)
				: serve_list(outlet, connection);
}

int port_open(const struct sockaddr_in *address, struct outlet *outlet, struct port **ret,
	      struct error *error)
{
	auto_release(port_closep) struct port *port = calloc(1, sizeof(*port));
	auto_close int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	struct sockaddr_in bound = *address;

	if (!port)
		return error_set(error, -ENOMEM, "out of memory");
	port->outlet = outlet;
	inet_ntop(AF_INET, &address->sin_addr, port->host, sizeof(port->host));
	if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)) < 0 ||
	    bind(fd, address, sizeof(*address)) < 0 || listen(fd, CONNECTIONS_MAX) < 0 ||
	    getsockname(fd, &bound, &(socklen_t){ sizeof(bound) }) < 0)
		return error_set(error, -errno, "cannot listen on %s:%u: %m", port->host,
				 ntohs(address->sin_port));
	port->daemon =
		MHD_start_daemon(MHD_USE_EPOLL_INTERNAL_THREAD | MHD_USE_ITC, 0, NULL, NULL, serve, port,
				 MHD_OPTION_LISTEN_SOCKET, fd, MHD_OPTION_CONNECTION_LIMIT, CONNECTIONS_MAX,
				 MHD_OPTION_CONNECTION_TIMEOUT, IDLE_SEC, MHD_OPTION_END);
	if (!port->daemon)
		return error_set(error, -EIO, "cannot start serving on %s:%u", port->host,
				 ntohs(bound.sin_port));
	take_fd(&fd);
	log_line("latest profiles and metrics: http://%s:%u", port->host, ntohs(bound.sin_port));
	*ret = take_pointer(port);
	return 0;
}

void port_close(struct port *port)
{
	if (port && port->daemon)
		MHD_stop_daemon(port->daemon);
	free(port);
}
