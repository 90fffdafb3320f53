#include "witness/export/remote.h"

#include <arpa/inet.h>
#include <jansson.h>
#include <poll.h>
#include <sodium.h>
#include <stdio.h>

#include "common/text.h"
#include "witness/export/address.h"

#define CONNECT_TIMEOUT_SEC 10L
#define TOTAL_TIMEOUT_SEC 30L
#define REPLY_SIZE_MAX (256 * KIB)
#define BLANKS " \t\r\n"
#define HEADER_NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_"

DEFINE_RELEASE(CURLU *, curl_url_cleanup)
DEFINE_RELEASE(struct curl_slist *, curl_slist_free_all)

struct remote {
	CURLU *url;
	CURL *curl; /* keeps the connection between calls */
	struct curl_slist *headers;
	const char *ca_file, *token_name;
	char *token, *user;
	char origin[320];
	bool is_secure, is_loopback, keeps_to_public;
};

struct transfer {
	struct buffer *body;
	size_t received, limit;
	int stop_fd;
	bool was_barred;
	char reason[CURL_ERROR_SIZE];
};

static int out_of_memory(struct error *error)
{
	return error_set(error, -ENOMEM, "out of memory");
}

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

static int read_url(struct remote *remote, const char *text, struct error *error)
{
	remote->is_secure = strncasecmp(text, "https://", strlen("https://")) == 0;
	if (!remote->is_secure && strncasecmp(text, "http://", strlen("http://")) != 0)
		return error_set(error, -EINVAL, "the URL must start with https:// or http://");

	CURLUcode code = curl_url_set(remote->url, CURLUPART_URL, text, CURLU_DISALLOW_USER);

	if (code == CURLUE_USER_NOT_ALLOWED)
		return error_set(error, -EINVAL, "the URL may not hold a user or a password%s%s",
				 remote->token_name ? "; use " : "", remote->token_name ?: "");
	if (code != CURLUE_OK)
		return error_set(error, -EINVAL, "the URL is not valid: %s", curl_url_strerror(code));

	auto_free char *host = url_part(remote->url, CURLUPART_HOST);
	auto_free char *port = url_part(remote->url, CURLUPART_PORT);

	if (!host || !port)
		return out_of_memory(error);
	snprintf(remote->origin, sizeof(remote->origin), "%s://%s:%s", remote->is_secure ? "https" : "http",
		 host, port);
	remote->is_loopback = is_loopback(host);
	return 0;
}

static int read_ca_file(struct remote *remote, struct error *error)
{
	const char *path = getenv("RUNNER_CA_FILE");

	if (!remote->is_secure || !path || !*path)
		return 0;
	remote->ca_file = path;
	return access(path, R_OK) < 0 ? error_set(error, -errno, "cannot read RUNNER_CA_FILE, %s: %m", path)
				      : 0;
}

int remote_new(const char *url, const char *token_name, struct remote **ret, struct error *error)
{
	auto_release(remote_freep) struct remote *remote = calloc(1, sizeof(*remote));

	if (!remote || !(remote->url = curl_url()))
		return out_of_memory(error);
	remote->token_name = token_name;

	int result = read_url(remote, url, error) ?: read_ca_file(remote, error);

	if (result == 0)
		*ret = take_pointer(remote);
	return result;
}

static void forget_token(struct remote *remote)
{
	if (remote->token)
		sodium_memzero(remote->token, strlen(remote->token));
	free(take_pointer(remote->token));
}

void remote_free(struct remote *remote)
{
	if (!remote)
		return;
	curl_easy_cleanup(remote->curl);
	curl_url_cleanup(remote->url);
	curl_slist_free_all(remote->headers);
	forget_token(remote);
	free(remote->user);
	free(remote);
}

/* A token read from a file often keeps its line ending, and sometimes an editor's mark. */
int remote_set_token(struct remote *remote, const char *token, struct error *error)
{
	size_t length = 0;

	forget_token(remote);
	token = token ?: "";
	token += starts_with(token, UTF8_MARK) ? strlen(UTF8_MARK) : 0;
	token += strspn(token, BLANKS);
	while (token[length] > ' ' && token[length] <= '~')
		length++;
	if (token[length + strspn(token + length, BLANKS)])
		return error_set(error, -EINVAL, "%s must be one word of printable ASCII",
				 remote->token_name);
	if (length == 0)
		return 0;
	if (!remote_is_private(remote))
		return error_set(error, -EINVAL, "%s is not sent in the clear to %s; use https://",
				 remote->token_name, remote->origin);
	remote->token = strndup(token, length);
	return remote->token ? 0 : out_of_memory(error);
}

int remote_set_user(struct remote *remote, const char *user, struct error *error)
{
	free(remote->user);
	remote->user = strdup(user);
	return remote->user ? 0 : out_of_memory(error);
}

static int append_header(struct curl_slist **headers, const char *name, const char *value)
{
	auto_free char *line = NULL;
	struct curl_slist *longer;

	if (asprintf(&line, "%s: %s", name, value) < 0 || !(longer = curl_slist_append(*headers, line)))
		return -ENOMEM;
	*headers = longer;
	return 0;
}

int remote_add_header(struct remote *remote, const char *name, const char *value, struct error *error)
{
	if (!*name || name[strspn(name, HEADER_NAME_CHARACTERS)])
		return error_set(error, -EINVAL, "'%s' is not the name of a header", name);
	if (!text_is_clean(value, strlen(value)))
		return error_set(error, -EINVAL, "the header %s holds a control character", name);
	return append_header(&remote->headers, name, value) < 0 ? out_of_memory(error) : 0;
}

int remote_keep_to_public(struct remote *remote, struct error *error)
{
	if (!remote->is_secure)
		return error_set(error, -EINVAL, "the URL must start with https://");
	remote->keeps_to_public = true;
	return 0;
}

const char *remote_origin(const struct remote *remote)
{
	return remote->origin;
}

bool remote_is_private(const struct remote *remote)
{
	return remote->is_secure || remote->is_loopback;
}

static size_t count_bytes(char *bytes __attribute__((unused)), size_t size, size_t count, void *context)
{
	struct transfer *transfer = context;

	transfer->received += size * count;
	return transfer->received > transfer->limit ? 0 : size * count;
}

static size_t keep_bytes(char *bytes, size_t size, size_t count, void *context)
{
	struct transfer *transfer = context;
	size_t taken = count_bytes(bytes, size, count, context);

	return buffer_append(transfer->body, bytes, taken) < 0 ? 0 : taken;
}

static int should_stop(void *context, curl_off_t download_size __attribute__((unused)),
		       curl_off_t downloaded __attribute__((unused)),
		       curl_off_t upload_size __attribute__((unused)),
		       curl_off_t uploaded __attribute__((unused)))
{
	return poll(&(struct pollfd){ ((struct transfer *)context)->stop_fd, POLLIN }, 1, 0) > 0;
}

static curl_socket_t open_if_public(void *context, curlsocktype purpose __attribute__((unused)),
				    struct curl_sockaddr *address)
{
	if (address_is_public(&address->addr))
		return socket(address->family, address->socktype | SOCK_CLOEXEC, address->protocol);
	((struct transfer *)context)->was_barred = true;
	return CURL_SOCKET_BAD;
}

/* libcurl verifies TLS and follows no redirect unless it is told otherwise. */
static int perform(const struct remote *remote, CURL *curl, CURLU *url, struct transfer *transfer,
		   struct error *error)
{
	curl_easy_setopt(curl, CURLOPT_CURLU, url);
	curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
	curl_easy_setopt(curl, CURLOPT_USERAGENT, "witness/" WITNESS_VERSION);
	curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, CONNECT_TIMEOUT_SEC);
	curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
	curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, transfer->reason);
	curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, should_stop);
	curl_easy_setopt(curl, CURLOPT_XFERINFODATA, transfer);
	curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
	/* A proxy would carry what is meant for this host, token included, to another. */
	if (remote->is_loopback || remote->keeps_to_public)
		curl_easy_setopt(curl, CURLOPT_PROXY, "");
	if (remote->keeps_to_public) {
		curl_easy_setopt(curl, CURLOPT_OPENSOCKETFUNCTION, open_if_public);
		curl_easy_setopt(curl, CURLOPT_OPENSOCKETDATA, transfer);
	}
	if (remote->ca_file) {
		curl_easy_setopt(curl, CURLOPT_CAINFO, remote->ca_file);
		curl_easy_setopt(curl, CURLOPT_CAPATH, NULL);
	}

	CURLcode code = curl_easy_perform(curl);

	curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, NULL);
	curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 1L);
	if (transfer->received > transfer->limit)
		return error_set(error, -EFBIG, "%s sent a reply of over %zu KiB", remote->origin,
				 transfer->limit / KIB);
	if (code == CURLE_ABORTED_BY_CALLBACK)
		return error_set(error, -ECANCELED, "interrupted while waiting for %s", remote->origin);
	if (code == CURLE_COULDNT_CONNECT && transfer->was_barred)
		return error_set(error, -EPERM, "%s is not at a public address", remote->origin);
	if (code != CURLE_OK)
		return error_set(error, -EIO, "%s: %s", remote->origin,
				 *transfer->reason ? transfer->reason : curl_easy_strerror(code));
	return 0;
}

static CURLU *url_of_call(const struct remote *remote, const struct remote_call *call)
{
	auto_release(curl_url_cleanupp) CURLU *url = curl_url_dup(remote->url);
	auto_free char *base = url_part(remote->url, CURLUPART_PATH);
	auto_free char *path = NULL;

	if (!url || !base)
		return NULL;
	if (call->path &&
	    (asprintf(&path, "%.*s%s", (int)strlen(base) - ends_with(base, "/"), base, call->path) < 0 ||
	     curl_url_set(url, CURLUPART_PATH, path, 0) != CURLUE_OK))
		return NULL;
	if (call->query && curl_url_set(url, CURLUPART_QUERY, call->query, CURLU_APPENDQUERY) != CURLUE_OK)
		return NULL;
	return take_pointer(url);
}

static int list_headers(const struct remote *remote, const struct remote_call *call, struct curl_slist **list)
{
	/* An empty Expect spares large bodies a round trip. */
	int result = append_header(list, "Expect", "");

	for (const struct curl_slist *header = remote->headers; result == 0 && header; header = header->next)
		result = curl_slist_append(*list, header->data) ? 0 : -ENOMEM;
	if (result == 0 && call->is_gzipped)
		result = append_header(list, "Content-Encoding", "gzip");
	return result ?: call->content_type ? append_header(list, "Content-Type", call->content_type) : 0;
}

static void present_token(const struct remote *remote, CURL *curl)
{
	if (remote->token && remote->user) {
		curl_easy_setopt(curl, CURLOPT_USERNAME, remote->user);
		curl_easy_setopt(curl, CURLOPT_PASSWORD, remote->token);
	} else if (remote->token) {
		curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
		curl_easy_setopt(curl, CURLOPT_XOAUTH2_BEARER, remote->token);
	}
}

int remote_call(struct remote *remote, const struct remote_call *call, struct remote_reply *reply,
		struct error *error)
{
	struct transfer transfer = { &reply->body, 0, call->reply_size_max ?: REPLY_SIZE_MAX, call->stop_fd };
	auto_release(curl_url_cleanupp) CURLU *url = url_of_call(remote, call);
	auto_release(curl_slist_free_allp) struct curl_slist *headers = NULL;
	CURL *curl = remote->curl = remote->curl ?: curl_easy_init();
	curl_off_t retry_after_sec = 0;

	if (!url || !curl || list_headers(remote, call, &headers) < 0)
		return out_of_memory(error);
	present_token(remote, curl);
	if (call->content_type) {
		curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)call->body_size);
		curl_easy_setopt(curl, CURLOPT_POSTFIELDS, call->body ?: "");
	}
	curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
	curl_easy_setopt(curl, CURLOPT_TIMEOUT, call->timeout_sec ?: TOTAL_TIMEOUT_SEC);
	curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, keep_bytes);
	curl_easy_setopt(curl, CURLOPT_WRITEDATA, &transfer);
	curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, count_bytes);
	curl_easy_setopt(curl, CURLOPT_HEADERDATA, &transfer);

	int result = perform(remote, curl, url, &transfer, error);

	curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &reply->status);
	curl_easy_getinfo(curl, CURLINFO_RETRY_AFTER, &retry_after_sec);
	curl_easy_reset(curl);
	reply->retry_after_sec = MIN(MAX(retry_after_sec, 0), UINT32_MAX);
	if (vec_reserve(&reply->body, 1) < 0)
		return out_of_memory(error);
	reply->body.items[reply->body.count] = '\0';
	/* A refusal says enough by its status, even when the server hangs up on the rest. */
	return reply->status >= 300 ? 0 : result;
}

void remote_reply_release(struct remote_reply *reply)
{
	vec_free(&reply->body);
}

int remote_require_success(const struct remote *remote, const struct remote_reply *reply, struct error *error)
{
	if (reply->status / 100 == 2)
		return 0;

	auto_release(json_decrefp) json_t *body =
		json_loadb((const char *)reply->body.items, reply->body.count, 0, NULL);
	const char *said =
		json_string_value(json_object_get(body, "message") ?: json_object_get(body, "error"));
	bool is_refusal = remote->token_name && (reply->status == 401 || reply->status == 403);

	/* A server could echo the token. */
	if (said && !(remote->token && strstr(said, remote->token)))
		return error_set(error, -EIO, "%s answered HTTP %ld: %.400s", remote->origin, reply->status,
				 said);
	if (reply->status / 100 == 3)
		return error_set(error, -EIO,
				 "%s answered HTTP %ld; redirects are not followed, so give the final URL",
				 remote->origin, reply->status);
	return error_set(error, -EIO, "%s answered HTTP %ld%s%s", remote->origin, reply->status,
			 is_refusal ? "; check " : "", is_refusal ? remote->token_name : "");
}

int remote_connect(struct remote *remote, int stop_fd, CURL **ret, struct error *error)
{
	auto_release(curl_easy_cleanupp) CURL *curl = curl_easy_init();
	struct transfer transfer = { .stop_fd = stop_fd };

	if (!curl)
		return out_of_memory(error);
	curl_easy_setopt(curl, CURLOPT_CONNECT_ONLY, 1L);
	curl_easy_setopt(curl, CURLOPT_HTTP_VERSION, CURL_HTTP_VERSION_1_1);
	curl_easy_setopt(curl, CURLOPT_HTTPPROXYTUNNEL, 1L);
	curl_easy_setopt(curl, CURLOPT_CA_CACHE_TIMEOUT, 0L);

	int result = perform(remote, curl, remote->url, &transfer, error);

	if (result == 0)
		*ret = take_pointer(curl);
	return result;
}
