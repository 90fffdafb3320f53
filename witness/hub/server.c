/*
 * libmicrohttpd runs inside our own loop. Its thread would wait again after a batch of exactly 128 events,
 * and so stall when many agents answer at once.
 */
#include "witness/hub/server.h"

#include <microhttpd.h>
#include <poll.h>
#include <sys/resource.h>

#include "witness/hub/admission.h"
#include "witness/hub/clients.h"

#define CONNECTION_MEMORY (24 * KIB) /* which bounds a request's headers */
#define TLS_PRIORITIES "NORMAL:-VERS-TLS1.0:-VERS-TLS1.1"
#define BODIES_SIZE_MAX (128 * MIB)
#define SMALL_BODY_SIZE (64 * KIB) /* is let in even when the others have taken all of that */
#define DISCARDED_SIZE_MAX (32 * MIB)
#define WIND_DOWN_MS 3000
#define WIND_DOWN_STEP_MS 10

struct server {
	struct hub *hub;
	struct workers *const *workers;
	struct MHD_Daemon *daemon;
	struct mailbox mailbox;
	struct clients clients;
	/* A connection of its own never waits for a commit. */
	sqlite3 *tokens_db;
	sqlite3_stmt *token_lookup;
	size_t bodies_size, unanswered_count;
	bool is_stopping;
	struct error complaint; /* the library's latest */
	_Atomic uint64_t connection_count, reply_count, refusal_count, failure_count;
};

/* A call, from its headers to the end of its reply. */
struct exchange {
	struct call call;
	struct server *server;
	struct client *client;
	struct job job;
	size_t held_size, discarded_size;
	bool is_decided; /* refused, or given to its handler */
	bool is_answered;
	char path[];
};

static void refuse(struct exchange *exchange, int code, const struct error *error)
{
	call_reply_failure(&exchange->call, code, error);
	exchange->is_decided = true;
}

static void release_body(struct exchange *exchange)
{
	exchange->server->bodies_size -= exchange->held_size;
	exchange->held_size = 0;
	vec_free(&exchange->call.body);
}

static void count_as_answered(struct exchange *exchange)
{
	exchange->server->unanswered_count -= !exchange->is_answered;
	exchange->is_answered = true;
}

static enum MHD_Result send_reply(struct exchange *exchange)
{
	struct server *server = exchange->server;
	struct call *call = &exchange->call;

	release_body(exchange);
	if (!call->response)
		return MHD_NO;
	if (!MHD_get_response_header(call->response, MHD_HTTP_HEADER_CACHE_CONTROL))
		call_add_header(call, MHD_HTTP_HEADER_CACHE_CONTROL, "no-store");
	call_add_header(call, MHD_HTTP_HEADER_X_CONTENT_TYPE_OPTIONS, "nosniff");
	server->reply_count++;
	server->refusal_count += call->status / 100 == 4;
	server->failure_count += call->status / 100 == 5;
	clients_set_phase(&server->clients, exchange->client, CLIENT_TRANSFER);
	client_credit(exchange->client, call->reply_size);
	return MHD_queue_response(call->connection, call->status, call->response);
}

static int check_size(const struct exchange *exchange, uint64_t size, struct error *error)
{
	size_t limit = exchange->call.route->body_size_max;

	if (size > limit)
		return error_set(error, -EFBIG, "the body is over this route's limit of %zu bytes", limit);
	if (size > SMALL_BODY_SIZE &&
	    exchange->server->bodies_size - exchange->held_size + size > BODIES_SIZE_MAX)
		return error_set(error, -EAGAIN, "too many large bodies are arriving at once; try again");
	return 0;
}

static int check_running(const struct server *server, struct error *error)
{
	return server->is_stopping ? error_set(error, -EAGAIN, "the hub is stopping") : 0;
}

static enum MHD_Result admit(struct exchange *exchange, const char *method)
{
	struct call *call = &exchange->call;
	const char *encoding = call_header(call, MHD_HTTP_HEADER_TRANSFER_ENCODING);
	uint64_t size = strtoull(call_header(call, MHD_HTTP_HEADER_CONTENT_LENGTH) ?: "0", NULL, 10);
	struct error error;
	int result = check_running(exchange->server, &error);

	result = result ?: admission_find_route(call, method, exchange->path, &error);
	result = result ?: admission_check_token(call, exchange->server->token_lookup, &error);
	result = result ?: check_size(exchange, size, &error);
	if (result == 0 && encoding && strcasecmp(encoding, "chunked") != 0)
		result = error_set(&error, -EINVAL, "the only Transfer-Encoding is chunked");
	clients_set_phase(&exchange->server->clients, exchange->client, CLIENT_TRANSFER);
	if (result == 0)
		return MHD_YES;
	refuse(exchange, result, &error);
	/* A reply now ends the connection, which is needless when no body follows. */
	return size || encoding ? send_reply(exchange) : MHD_YES;
}

/* The library cannot reply in the middle of a body, so one that is refused there is read to its end. */
static enum MHD_Result receive(struct exchange *exchange, const char *bytes, size_t size)
{
	struct buffer *body = &exchange->call.body;
	struct error error;

	if (exchange->is_decided) {
		exchange->discarded_size += size;
		if (exchange->discarded_size <= DISCARDED_SIZE_MAX)
			return MHD_YES;
		clients_drop(&exchange->server->clients, exchange->client);
		return MHD_NO;
	}

	int result = check_size(exchange, body->count + size, &error);

	if (result < 0) {
		release_body(exchange);
		refuse(exchange, result, &error);
		return MHD_YES;
	}
	client_credit(exchange->client, size);
	exchange->held_size += size;
	exchange->server->bodies_size += size;
	return buffer_append(body, bytes, size) < 0 ? MHD_NO : MHD_YES;
}

static void handle(struct call *call)
{
	struct error error;
	int result = call->route->handle(call, &error);

	if (result < 0)
		call_reply_failure(call, result, &error);
}

static void resume(struct job *job)
{
	MHD_resume_connection(owner_of(job, struct exchange, job)->call.connection);
}

static void handle_on_worker(struct job *job)
{
	struct exchange *exchange = owner_of(job, struct exchange, job);

	handle(&exchange->call);
	job->run = resume;
	server_post(exchange->server, job);
}

static enum MHD_Result handle_here(struct exchange *exchange)
{
	handle(&exchange->call);
	if (exchange->call.status != MHD_HTTP_SWITCHING_PROTOCOLS)
		return send_reply(exchange);
	count_as_answered(exchange);
	clients_set_phase(&exchange->server->clients, exchange->client, CLIENT_SERVED);
	return MHD_YES;
}

static enum MHD_Result complete(struct exchange *exchange)
{
	struct server *server = exchange->server;
	struct call *call = &exchange->call;
	struct error error;

	if (!exchange->is_decided && check_running(server, &error) < 0)
		refuse(exchange, -EAGAIN, &error);
	if (exchange->is_decided)
		return send_reply(exchange);
	exchange->is_decided = true;
	if (vec_reserve(&call->body, 1) < 0)
		return MHD_NO;
	call->body.items[call->body.count] = '\0';
	if (call->route->never_blocks)
		return handle_here(exchange);
	exchange->job.run = handle_on_worker;
	if (workers_submit(server->workers[call->route->pool], &exchange->job) < 0)
		return MHD_NO;
	clients_set_phase(&server->clients, exchange->client, CLIENT_SERVED);
	MHD_suspend_connection(call->connection);
	return MHD_YES;
}

static struct exchange *exchange_new(struct server *server, struct MHD_Connection *connection,
				     const char *path)
{
	struct client *client =
		MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
	struct exchange *exchange = client ? calloc(1, sizeof(*exchange) + strlen(path) + 1) : NULL;

	if (!exchange)
		return NULL;
	exchange->call = (struct call){ .hub = server->hub, .connection = connection };
	exchange->server = server;
	exchange->client = client;
	memcpy(exchange->path, path, strlen(path) + 1);
	server->unanswered_count++;
	return exchange;
}

/* Called with the headers, with each piece of the body, at its end, and again after a handler. */
static enum MHD_Result on_request(void *server, struct MHD_Connection *connection, const char *path,
				  const char *method, const char *version __attribute__((unused)),
				  const char *bytes, size_t *size, void **exchange)
{
	size_t arrived = *size;

	*size = 0;
	if (*exchange)
		return arrived ? receive(*exchange, bytes, arrived) : complete(*exchange);
	*exchange = exchange_new(server, connection, path);
	return *exchange ? admit(*exchange, method) : MHD_NO;
}

static void on_request_end(void *context, struct MHD_Connection *connection __attribute__((unused)),
			   void **state, enum MHD_RequestTerminationCode why __attribute__((unused)))
{
	struct exchange *exchange = take_pointer(*state);
	struct server *server = context;

	if (!exchange)
		return;
	count_as_answered(exchange);
	release_body(exchange);
	clients_set_phase(&server->clients, exchange->client, CLIENT_IDLE);
	if (exchange->call.response)
		MHD_destroy_response(exchange->call.response);
	free(exchange);
}

static void on_connection(void *context, struct MHD_Connection *connection, void **client,
			  enum MHD_ConnectionNotificationCode event)
{
	struct server *server = context;

	if (event == MHD_CONNECTION_NOTIFY_STARTED) {
		int fd = MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;

		*client = clients_add(&server->clients, fd);
		server->connection_count += *client != NULL;
	} else if (*client) {
		clients_remove(&server->clients, take_pointer(*client));
		server->connection_count--;
	}
}

/* Past the start these are about clients' mistakes, with which anyone could fill a log. */
__attribute__((format(printf, 2, 0))) static void on_complaint(void *context, const char *format,
							       va_list arguments)
{
	struct error *complaint = &((struct server *)context)->complaint;

	if (*complaint->text)
		return;
	vsnprintf(complaint->text, sizeof(complaint->text), format, arguments);
	*strchrnul(complaint->text, '\n') = '\0';
}

static unsigned int raise_connection_limit(void)
{
	struct rlimit limit = {};

	getrlimit(RLIMIT_NOFILE, &limit);
	limit.rlim_cur = limit.rlim_max;
	setrlimit(RLIMIT_NOFILE, &limit);
	/* The rest are for files, and for sockets that linger. */
	return limit.rlim_cur / 4 * 3;
}

static int start_daemon(struct server *server, int listen_fd, struct server_tls tls, struct error *error)
{
	const struct MHD_OptionItem options[] = {
		{ MHD_OPTION_LISTEN_SOCKET, listen_fd },
		{ MHD_OPTION_CONNECTION_LIMIT, raise_connection_limit() },
		{ MHD_OPTION_CONNECTION_MEMORY_LIMIT, CONNECTION_MEMORY },
		{ MHD_OPTION_SIGPIPE_HANDLED_BY_APP, 1 },
		{ MHD_OPTION_NOTIFY_COMPLETED, (intptr_t)on_request_end, server },
		{ MHD_OPTION_NOTIFY_CONNECTION, (intptr_t)on_connection, server },
		{ tls.key ? MHD_OPTION_HTTPS_MEM_KEY : MHD_OPTION_END, 0, (void *)tls.key },
		{ MHD_OPTION_HTTPS_MEM_CERT, 0, (void *)tls.certificate },
		{ MHD_OPTION_HTTPS_PRIORITIES, 0, TLS_PRIORITIES },
		{ MHD_OPTION_END },
	};
	unsigned int flags =
		MHD_USE_EPOLL | MHD_ALLOW_SUSPEND_RESUME | MHD_USE_ERROR_LOG | (tls.key ? MHD_USE_TLS : 0);

	server->daemon =
		MHD_start_daemon(flags, 0, NULL, NULL, on_request, server, MHD_OPTION_EXTERNAL_LOGGER,
				 on_complaint, server, MHD_OPTION_ARRAY, options, MHD_OPTION_END);
	if (!server->daemon)
		return error_set(error, -EIO, "cannot serve%s: %s",
				 tls.key ? " with this certificate and key" : "", server->complaint.text);
	return 0;
}

int server_new(struct hub *hub, int listen_fd, struct server_tls tls, struct workers *const *workers,
	       struct server **ret, struct error *error)
{
	struct server *server = calloc(1, sizeof(*server));

	if (!server)
		return error_set(error, -ENOMEM, "out of memory");
	*server = (struct server){ .hub = hub, .workers = workers, .clients.linger_fd = -1 };

	int result = mailbox_open(&server->mailbox) ?: clients_open(&server->clients);

	if (result < 0)
		error_format(error, "cannot serve: %s", strerror(-result));
	result = result ?: control_open(hub->data_dir, &server->tokens_db, error);
	result = result ?: tokens_prepare_lookup(server->tokens_db, &server->token_lookup, error);
	result = result ?: start_daemon(server, listen_fd, tls, error);
	if (result < 0)
		server_free(server);
	else
		*ret = server;
	return result;
}

bool server_run(struct server *server, int wake_fd, unsigned int duration_ms)
{
	uint64_t end_ms = clock_ns(CLOCK_MONOTONIC) / NS_PER_MS + duration_ms;
	struct pollfd watched[] = {
		{ wake_fd, POLLIN },
		{ server->mailbox.fd, POLLIN },
		{ server->clients.linger_fd, POLLIN },
		{ MHD_get_daemon_info(server->daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd, POLLIN },
	};

	for (uint64_t now_ms; (now_ms = clock_ns(CLOCK_MONOTONIC) / NS_PER_MS) < end_ms;) {
		unsigned long long wait_ms = ULLONG_MAX;

		MHD_run(server->daemon);
		MHD_get_timeout(server->daemon, &wait_ms);
		if (poll(watched, ARRAY_SIZE(watched), MIN(wait_ms, end_ms - now_ms)) <= 0)
			continue;
		if (watched[0].revents)
			return true;
		if (watched[1].revents)
			mailbox_run(&server->mailbox);
		if (watched[2].revents)
			clients_drain(&server->clients);
	}
	/* What has arrived is read first, in case it was this process that stood still. */
	MHD_run(server->daemon);
	clients_drop_overdue(&server->clients);
	return false;
}

void server_wind_down(struct server *server)
{
	server->is_stopping = true;
	for (int waited_ms = 0; server->unanswered_count && waited_ms < WIND_DOWN_MS;
	     waited_ms += WIND_DOWN_STEP_MS)
		server_run(server, -1, WIND_DOWN_STEP_MS);
}

void server_free(struct server *server)
{
	if (!server)
		return;
	if (server->daemon) {
		mailbox_run(&server->mailbox);
		server_run(server, -1, WIND_DOWN_STEP_MS);
		MHD_stop_daemon(server->daemon);
	}
	clients_close(&server->clients);
	close_fd(&server->mailbox.fd);
	sqlite3_finalize(server->token_lookup);
	sqlite3_close(server->tokens_db);
	free(server);
}

void server_post(struct server *server, struct job *job)
{
	mailbox_post(&server->mailbox, job);
}

void server_write_metrics(struct server *server, FILE *out)
{
	hub_write_metric(out, "witness_hub_connections", "Open connections, tunnels included.",
			 server->connection_count);
	hub_write_metric(out, "witness_hub_replies_total", "HTTP replies.", server->reply_count);
	hub_write_metric(out, "witness_hub_refusals_total", "Replies with a 4xx status.",
			 server->refusal_count);
	hub_write_metric(out, "witness_hub_failures_total", "Replies with a 5xx status.",
			 server->failure_count);
	hub_write_metric(out, "witness_hub_dropped_clients_total",
			 "Clients dropped for being slow or endless.", server->clients.dropped_count);
}
