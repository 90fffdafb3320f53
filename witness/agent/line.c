#include "witness/agent/line.h"

#include <openssl/ssl.h>
#include <stdio.h>

#include "witness/collector/subprocess.h"
#include "witness/tunnel/websocket.h"

#define KEY_BYTES 16
#define REPLY_HEAD_MAX (8 * KIB)
#define ACCEPT_HEADER "\r\nSec-WebSocket-Accept:"

struct upgrade {
	struct line *line;
	int stop_fd;
	uint64_t deadline_ns;
	struct error *error;
	char key[sodium_base64_ENCODED_LEN(KEY_BYTES, sodium_base64_VARIANT_ORIGINAL)];
};

static ssize_t outcome_of(CURLcode code, size_t size)
{
	return code == CURLE_OK ? (ssize_t)size : code == CURLE_AGAIN ? -EAGAIN : -EPIPE;
}

ssize_t line_receive(struct line *line, void *bytes, size_t size)
{
	CURLcode code = curl_easy_recv(line->curl, bytes, size, &size);

	return outcome_of(code, size);
}

ssize_t line_send(struct line *line, const void *bytes, size_t size)
{
	CURLcode code = curl_easy_send(line->curl, bytes, size, &size);

	return outcome_of(code, size);
}

const char *line_host(const struct line *line)
{
	return strstr(remote_origin(line->remote), "://") + strlen("://");
}

/* Given what a send or receive returned: how many bytes moved, after waiting if none could. */
static ssize_t settle(const struct upgrade *upgrade, ssize_t moved, short event)
{
	struct pollfd fds[] = { { upgrade->stop_fd, POLLIN }, { upgrade->line->fd, event } };
	const char *origin = remote_origin(upgrade->line->remote);

	if (moved > 0)
		return moved;
	if (moved != -EAGAIN)
		return error_set(upgrade->error, -EPIPE, "%s hung up before it opened the tunnel", origin);
	if (poll_until(fds, ARRAY_SIZE(fds), upgrade->deadline_ns) < 0)
		return error_set(upgrade->error, -ETIMEDOUT, "%s did not open the tunnel in time", origin);
	return fds[0].revents ? error_set(upgrade->error, -ECANCELED, "interrupted") : 0;
}

static int ask(struct upgrade *upgrade, const char *url)
{
	auto_free char *request = NULL;
	uint8_t key[KEY_BYTES];

	randombytes_buf(key, sizeof(key));
	sodium_bin2base64(upgrade->key, sizeof(upgrade->key), key, sizeof(key),
			  sodium_base64_VARIANT_ORIGINAL);
	if (asprintf(&request,
		     "GET %s" TUNNEL_PATH " HTTP/1.1\r\nHost: %s\r\nUser-Agent: witness/" WITNESS_VERSION
		     "\r\n"
		     "Connection: Upgrade\r\nUpgrade: websocket\r\n"
		     "Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: %s\r\n\r\n",
		     strchrnul(strstr(url, "://") + strlen("://"), '/'), line_host(upgrade->line),
		     upgrade->key) < 0)
		return error_set(upgrade->error, -ENOMEM, "out of memory");
	for (const char *rest = request; *rest;) {
		ssize_t sent = settle(upgrade, line_send(upgrade->line, rest, strlen(rest)), POLLOUT);

		if (sent < 0)
			return sent;
		rest += sent;
	}
	return 0;
}

/* A byte at a time, since the first frame may follow at once. */
static int read_head(const struct upgrade *upgrade, char head[REPLY_HEAD_MAX])
{
	for (size_t size = 0; size < REPLY_HEAD_MAX - 1;) {
		ssize_t got = settle(upgrade, line_receive(upgrade->line, head + size, 1), POLLIN);

		if (got < 0)
			return got;
		size += got;
		if (ends_with(head, "\r\n\r\n"))
			return 0;
	}
	return error_set(upgrade->error, -EPROTO, "%s sent over %zu KiB of headers",
			 remote_origin(upgrade->line->remote), REPLY_HEAD_MAX / KIB);
}

static int check_reply(const struct upgrade *upgrade, const char *head)
{
	const char *origin = remote_origin(upgrade->line->remote), *given = strcasestr(head, ACCEPT_HEADER);
	long status = starts_with(head, "HTTP/1.") ? strtol(strchrnul(head, ' '), NULL, 10) : 0;
	char accept[WEBSOCKET_ACCEPT_SIZE];

	if (status && status != 101)
		return error_set(upgrade->error, -EPROTO, "%s answered HTTP %ld in place of a WebSocket; %s",
				 origin, status,
				 status / 100 == 3
					 ? "redirects are not followed, so give the final URL"
					 : "check RUNNER_TUNNEL_URL, and that any proxy passes Upgrade on");
	websocket_accept_key(upgrade->key, accept);
	given = given ? given + strlen(ACCEPT_HEADER) : "";
	if (!status || !starts_with(given + strspn(given, " \t"), accept))
		return error_set(upgrade->error, -EPROTO, "%s does not speak WebSocket", origin);
	return 0;
}

/* The public CAs would hold 1.6 MB for as long as the tunnel lasts. libcurl shows its TLS only once used. */
static void forget_authorities(CURL *curl)
{
	const struct curl_tlssessioninfo *tls;

	if (curl_easy_getinfo(curl, CURLINFO_TLS_SSL_PTR, &tls) == CURLE_OK &&
	    tls->backend == CURLSSLBACKEND_OPENSSL && tls->internals)
		SSL_CTX_set_cert_store(SSL_get_SSL_CTX(tls->internals), X509_STORE_new());
}

int line_dial(struct line *line, const char *url, int stop_fd, struct error *error)
{
	int result = remote_new(url, NULL, &line->remote, error)
			     ?: remote_connect(line->remote, stop_fd, &line->curl, error);
	struct upgrade upgrade = { line, stop_fd, clock_ns(CLOCK_MONOTONIC) + TUNNEL_ANSWER_SEC * NS_PER_SEC,
				   error };
	char head[REPLY_HEAD_MAX] = "";

	if (result < 0)
		return result;
	curl_easy_getinfo(line->curl, CURLINFO_ACTIVESOCKET, &line->fd);
	result = ask(&upgrade, url) ?: read_head(&upgrade, head) ?: check_reply(&upgrade, head);
	forget_authorities(line->curl);
	return result;
}

void line_close(struct line *line)
{
	curl_easy_cleanup(line->curl);
	remote_free(line->remote);
}
