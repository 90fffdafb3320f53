#include "witness/export/push.h"

#include <arpa/inet.h>
#include <curl/curl.h>
#include <poll.h>
#include <stdio.h>

#define CONNECT_TIMEOUT_SEC 10L
#define TOTAL_TIMEOUT_SEC 30L
#define REPLY_SIZE_MAX (256 * KIB)
#define BLANKS " \t\r\n"

DEFINE_RELEASE(CURL *, curl_easy_cleanup)

struct push {
	CURLU *url;
	struct curl_slist *headers;
	const char *ca_file;
	char origin[320];
	bool is_secure, is_loopback;
};

static bool is_loopback(const char *host)
{
	struct in_addr address;

	if (inet_pton(AF_INET, host, &address) == 1)
		return ntohl(address.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
	return strcasecmp(host, "localhost") == 0 || equals(host, "[::1]");
}

static char *url_part(CURLU *url, CURLUPart which)
{
	char *part = NULL;

	curl_url_get(url, which, &part, CURLU_DEFAULT_PORT);
	return part;
}

static int read_url(struct push *push, const char *text, struct error *error)
{
	push->is_secure = strncasecmp(text, "https://", strlen("https://")) == 0;
	if (!push->is_secure && strncasecmp(text, "http://", strlen("http://")) != 0)
		return error_set(error, -EINVAL, "the URL must start with https:// or http://");
	push->url = curl_url();

	CURLUcode code = curl_url_set(push->url, CURLUPART_URL, text, CURLU_DISALLOW_USER);

	if (code == CURLUE_USER_NOT_ALLOWED)
		return error_set(error, -EINVAL,
				 "the URL may not hold a user or a password; use WITNESS_TOKEN");
	if (code != CURLUE_OK)
		return error_set(error, -EINVAL, "the URL is not valid: %s", curl_url_strerror(code));

	auto_free char *host = url_part(push->url, CURLUPART_HOST);
	auto_free char *port = url_part(push->url, CURLUPART_PORT);

	if (!host || !port)
		return error_set(error, -ENOMEM, "out of memory");
	snprintf(push->origin, sizeof(push->origin), "%s://%s:%s", push->is_secure ? "https" : "http", host,
		 port);
	push->is_loopback = is_loopback(host);
	return 0;
}

static int add_header(struct push *push, const char *line, struct error *error)
{
	struct curl_slist *headers = line ? curl_slist_append(push->headers, line) : NULL;

	if (!headers)
		return error_set(error, -ENOMEM, "out of memory");
	push->headers = headers;
	return 0;
}

/* A token read from a file often keeps its line ending. */
static int read_token(struct push *push, struct error *error)
{
	const char *token = getenv("WITNESS_TOKEN") ?: "";
	auto_free char *line = NULL;
	int length = 0;

	token += strspn(token, BLANKS);
	while (token[length] > ' ' && token[length] <= '~')
		length++;
	if (token[length + strspn(token + length, BLANKS)])
		return error_set(error, -EINVAL, "WITNESS_TOKEN must be one word of printable ASCII");
	if (length == 0)
		return 0;
	if (!push->is_secure && !push->is_loopback)
		return error_set(error, -EINVAL, "WITNESS_TOKEN is not sent in the clear to %s; use https://",
				 push->origin);
	if (asprintf(&line, "Authorization: Bearer %.*s", length, token) < 0)
		line = NULL;
	return add_header(push, line, error);
}

static int read_ca_file(struct push *push, struct error *error)
{
	const char *path = getenv("RUNNER_CA_FILE");

	if (!push->is_secure || !path || !*path)
		return 0;
	push->ca_file = path;
	return access(path, R_OK) < 0 ? error_set(error, -errno, "cannot read RUNNER_CA_FILE, %s: %m", path)
				      : 0;
}

int push_new(const char *url, struct push **ret, struct error *error)
{
	auto_release(push_freep) struct push *push = calloc(1, sizeof(*push));

	if (!push)
		return error_set(error, -ENOMEM, "out of memory");

	int result = read_url(push, url, error);

	result = result ?: read_token(push, error);
	result = result ?: read_ca_file(push, error);
	result = result ?: add_header(push, "Content-Type: application/json", error);
	if (result == 0)
		*ret = take_pointer(push);
	return result;
}

void push_free(struct push *push)
{
	if (!push)
		return;
	curl_url_cleanup(push->url);
	curl_slist_free_all(push->headers);
	free(push);
}

/* The reply is counted but never shown: a server could echo the token. */
static size_t discard_reply(char *bytes __attribute__((unused)), size_t size, size_t count, void *total)
{
	*(size_t *)total += size * count;
	return *(size_t *)total > REPLY_SIZE_MAX ? 0 : size * count;
}

static int should_stop(void *stop_fd, curl_off_t download_size __attribute__((unused)),
		       curl_off_t downloaded __attribute__((unused)),
		       curl_off_t upload_size __attribute__((unused)),
		       curl_off_t uploaded __attribute__((unused)))
{
	return poll(&(struct pollfd){ *(int *)stop_fd, POLLIN }, 1, 0) > 0;
}

/* libcurl verifies TLS and follows no redirect unless it is told otherwise. */
static void aim(CURL *curl, const struct push *push)
{
	curl_easy_setopt(curl, CURLOPT_CURLU, push->url);
	curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
	curl_easy_setopt(curl, CURLOPT_HTTPHEADER, push->headers);
	curl_easy_setopt(curl, CURLOPT_USERAGENT, "witness/" WITNESS_VERSION);
	curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, CONNECT_TIMEOUT_SEC);
	curl_easy_setopt(curl, CURLOPT_TIMEOUT, TOTAL_TIMEOUT_SEC);
	/* A proxy would carry what is meant for this host, token included, to another. */
	if (push->is_loopback)
		curl_easy_setopt(curl, CURLOPT_PROXY, "");
	if (push->ca_file) {
		curl_easy_setopt(curl, CURLOPT_CAINFO, push->ca_file);
		curl_easy_setopt(curl, CURLOPT_CAPATH, NULL);
	}
}

static const char *status_advice(long status)
{
	if (status == 401 || status == 403)
		return "; check WITNESS_TOKEN";
	return status / 100 == 3 ? "; redirects are not followed, so give the final URL" : "";
}

int push_json(struct push *push, const json_t *value, int stop_fd, struct error *error)
{
	auto_free char *body = json_dumps(value, JSON_COMPACT | JSON_REAL_PRECISION(10));
	char reason[CURL_ERROR_SIZE] = "";
	auto_release(curl_easy_cleanupp) CURL *curl = curl_easy_init();
	size_t reply_size = 0;
	long status = 0;

	if (!body || !curl)
		return error_set(error, -ENOMEM, "out of memory");
	aim(curl, push);
	curl_easy_setopt(curl, CURLOPT_POSTFIELDS, body);
	curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, reason);
	curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, discard_reply);
	curl_easy_setopt(curl, CURLOPT_WRITEDATA, &reply_size);
	curl_easy_setopt(curl, CURLOPT_HEADERDATA, &reply_size);
	curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, should_stop);
	curl_easy_setopt(curl, CURLOPT_XFERINFODATA, &stop_fd);
	curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);

	CURLcode code = curl_easy_perform(curl);

	curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
	if (status >= 300)
		return error_set(error, -EIO, "%s answered HTTP %ld%s", push->origin, status,
				 status_advice(status));
	if (reply_size > REPLY_SIZE_MAX)
		return error_set(error, -EFBIG, "%s sent a reply of over 256 KiB", push->origin);
	if (code == CURLE_ABORTED_BY_CALLBACK)
		return error_set(error, -ECANCELED, "interrupted while waiting for %s", push->origin);
	if (code != CURLE_OK)
		return error_set(error, -EIO, "%s: %s", push->origin,
				 *reason ? reason : curl_easy_strerror(code));
	return 0;
}
