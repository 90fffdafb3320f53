#include "witness/agent/settings.h"

#include <stdio.h>

#include "common/text.h"
#include "witness/export/remote.h"
#include "witness/store/history.h"

#define DEFAULT_CAPTURES_PER_HOUR 30
#define BLANKS " \t\r\n"

/* A value from a file of settings often keeps blanks or a line ending. */
static int read_text(const char *name, char *out, size_t size, struct error *error)
{
	const char *value = getenv(name) ?: "";

	value += strspn(value, BLANKS);

	size_t length = strlen(value);

	while (length && strchr(BLANKS, value[length - 1]))
		length--;
	if (length >= size || !text_is_clean(value, length))
		return error_set(error, -EINVAL, "%s must be at most %zu bytes of printable text", name,
				 size - 1);
	snprintf(out, size, "%.*s", (int)length, value);
	return 0;
}

static int read_url(const char *name, char url[SETTINGS_URL_SIZE], struct error *error)
{
	auto_release(remote_freep) struct remote *remote = NULL;
	char given[SETTINGS_URL_SIZE - sizeof("http")];
	int result = read_text(name, given, sizeof(given), error);

	if (result < 0 || !*given)
		return result;

	bool is_socket = strncasecmp(given, "ws://", strlen("ws://")) == 0 ||
			 strncasecmp(given, "wss://", strlen("wss://")) == 0;

	snprintf(url, SETTINGS_URL_SIZE, "%s%s", is_socket ? "http" : "",
		 given + (is_socket ? strlen("ws") : 0));
	while (ends_with(url, "/"))
		url[strlen(url) - 1] = '\0';
	result = remote_new(url, NULL, &remote, error);
	if (result < 0)
		return error_set(error, result, "%s: %s", name, error->text);
	if (strpbrk(url, "?# "))
		return error_set(error, -EINVAL, "%s must be the hub's base URL, with no query and no blank",
				 name);
	if (!remote_is_private(remote))
		return error_set(error, -EINVAL,
				 "%s: plain http:// and ws:// are only for loopback; use https:// or wss://",
				 name);
	return 0;
}

static int read_hub(struct agent_settings *settings, struct error *error)
{
	int result = read_url("RUNNER_ENROLL_URL", settings->api_url, error)
			     ?: read_url("RUNNER_TUNNEL_URL", settings->tunnel_url, error);

	if (result < 0)
		return result;
	if (!*settings->api_url)
		memcpy(settings->api_url, settings->tunnel_url, SETTINGS_URL_SIZE);
	else if (!*settings->tunnel_url)
		memcpy(settings->tunnel_url, settings->api_url, SETTINGS_URL_SIZE);
	if (*settings->api_url && !*settings->tenant)
		return error_set(error, -EINVAL,
				 "RUNNER_TENANT is not set, so the hub cannot tell whose agent this is");
	return 0;
}

static int read_budget(struct agent_settings *settings, struct error *error)
{
	int64_t count = DEFAULT_CAPTURES_PER_HOUR;
	char text[32];

	if (read_text("RUNNER_CAPTURES_PER_HOUR", text, sizeof(text), error) < 0 ||
	    (*text && text_to_integer(text, 1, CAPTURES_PER_HOUR_MAX, &count) < 0))
		return error_set(error, -EINVAL,
				 "RUNNER_CAPTURES_PER_HOUR must be a whole number from 1 to %d",
				 CAPTURES_PER_HOUR_MAX);
	settings->captures_per_hour = count;
	return 0;
}

int settings_read(struct agent_settings *settings, struct error *error)
{
	*settings = (struct agent_settings){};

	int result = read_text("RUNNER_TENANT", settings->tenant, sizeof(settings->tenant), error);

	result = result
			 ?: read_text("RUNNER_INSTANCE_ID", settings->instance, sizeof(settings->instance),
				      error);
	result = result ?: read_hub(settings, error);
	result = result ?: read_budget(settings, error);
	return result ?: history_choose_directory(NULL, settings->directory, error);
}
