#include "witness/continuous/config.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <math.h>

#include "common/protocol.h"
#include "common/text.h"
#include "witness/export/exporters.h"
#include "witness/export/remote.h"

#define CONFIG_SIZE_MAX MIB
#define STATIC_LABELS_MAX 20
#define SCRAPES_MAX 64

const char *const go_page_names[GO_PAGE_COUNT] = { "heap", "goroutine", "mutex", "block", "cpu" };

static const char *label_fault(const char *name, const json_t *value)
{
	const char *text = json_string_value(value);

	if (!label_name_is_valid(name) || starts_with(name, "__"))
		return "is not a label's name, which has letters, digits and _, and starts with neither a digit nor __";
	if (equals(name, "service_name") || equals(name, "replica"))
		return "is set by Witness; a relabel rule can change it";
	if (!text || !*text)
		return "must be a string that is not empty";
	if (!text_is_clean(text, json_string_length(value)))
		return "has a control character";
	if (*text == ' ' || ends_with(text, " "))
		return "starts or ends with a space";
	return strlen(text) > (equals(name, "env") ? RELEASE_LABEL_MAX : LABEL_VALUE_MAX) ? "is too long"
											  : NULL;
}

static int read_labels(const json_t *object, json_t **ret, struct error *error)
{
	json_t *labels = json_object_get(object, "labels"), *value;
	const char *name, *fault;

	if ((labels && !json_is_object(labels)) || json_object_size(labels) > STATIC_LABELS_MAX)
		return error_set(error, -EINVAL,
				 "\"labels\" must be an object of at most %d, such as {\"env\": \"prod\"}",
				 STATIC_LABELS_MAX);
	json_object_foreach(labels, name, value)
		if ((fault = label_fault(name, value)))
			return error_set(error, -EINVAL, "labels: \"%.64s\" %s", name, fault);
	*ret = labels;
	return 0;
}

static int read_scrape(struct config *config, const json_t *object, struct error *error)
{
	struct scrape_target target = { .pages = (1U << GO_PAGE_COUNT) - 1 };
	auto_release(remote_freep) struct remote *remote = NULL;

	if (json_text_check_keys(object,
				 (const char *[]){ "url", "service_name", "profiles", "labels", NULL },
				 error) < 0 ||
	    json_text_string(object, "url", &target.url, error) < 0 ||
	    json_text_string(object, "service_name", &target.service_name, error) < 0 ||
	    json_text_choices(object, "profiles", go_page_names, GO_PAGE_COUNT, &target.pages, error) < 0 ||
	    read_labels(object, &target.labels, error) < 0)
		return -EINVAL;
	if (!target.url || !target.service_name)
		return error_set(error, -EINVAL, "\"%s\" is missing", target.url ? "service_name" : "url");

	const char *fault = label_fault("name", json_object_get(object, "service_name"));

	if (fault)
		return error_set(error, -EINVAL, "\"service_name\" %s", fault);
	if (remote_new(target.url, NULL, &remote, error) < 0)
		return -EINVAL;
	if (strstr(target.url, "/debug/pprof") || strpbrk(target.url, "?#"))
		return error_set(error, -EINVAL, "\"url\" must end before /debug/pprof, as in %s",
				 remote_origin(remote));
	vec_for_each(other, &config->scrapes)
		if (equals(other->url, target.url))
			return error_set(error, -EINVAL, "\"url\" is that of scrape[%zu]",
					 (size_t)(other - config->scrapes.items));
	return vec_push(&config->scrapes, target) < 0 ? error_set(error, -ENOMEM, "out of memory") : 0;
}

static int read_scrapes(struct config *config, const json_t *list, struct error *error)
{
	const json_t *object;
	size_t index;

	if ((list && !json_is_array(list)) || json_array_size(list) > SCRAPES_MAX)
		return error_set(error, -EINVAL, "\"scrape\" must be a list of at most %d servers",
				 SCRAPES_MAX);
	json_array_foreach(list, index, object)
		if (read_scrape(config, object, error) < 0)
			return error_set(error, -EINVAL, "scrape[%zu]: %s", index, error->text);
	return 0;
}

static int read_lottery(struct lottery *lottery, const json_t *object, struct error *error)
{
	uint32_t is_by_interval = false;

	if (!object)
		return 0;
	lottery->interval_sec = 300;
	if (json_text_check_keys(object, (const char *[]){ "percent", "of", "interval_sec", NULL }, error) <
		    0 ||
	    json_text_number(object, "percent", 0, 100, &lottery->percent, error) < 0 ||
	    json_text_choice(object, "of", (const char *[]){ "hosts", "intervals" }, 2, &is_by_interval,
			     error) < 0 ||
	    json_text_whole(object, "interval_sec", 1, 86400, &lottery->interval_sec, error) < 0)
		return error_set(error, -EINVAL, "probabilistic: %s", error->text);
	if (!json_object_get(object, "percent") || !json_object_get(object, "of"))
		return error_set(
			error, -EINVAL,
			"probabilistic: both \"percent\" and \"of\" are needed, as in {\"percent\": 10, \"of\": \"hosts\"}");
	if (!is_by_interval && json_object_get(object, "interval_sec"))
		return error_set(error, -EINVAL,
				 "probabilistic: \"interval_sec\" goes only with \"of\": \"intervals\"");
	lottery->interval_sec *= is_by_interval;
	return 0;
}

static int read_deploy(struct pacing *pacing, const json_t *object, struct error *error)
{
	if (object &&
	    (json_text_check_keys(object, (const char *[]){ "duration_sec", "warmup_sec", NULL }, error) <
		     0 ||
	     json_text_whole(object, "duration_sec", 1, 300, &pacing->deploy_duration_sec, error) < 0 ||
	     json_text_whole(object, "warmup_sec", 0, 60, &pacing->deploy_warmup_sec, error) < 0))
		return error_set(error, -EINVAL, "deploy: %s", error->text);
	return 0;
}

static int read_pacing(struct pacing *pacing, const json_t *root, struct error *error)
{
	double window_sec = 15, budget_percent = 1;

	if (json_text_number(root, "window_sec", WATCH_WINDOW_MS_MIN / 1e3, WATCH_WINDOW_MS_MAX / 1e3,
			     &window_sec, error) < 0 ||
	    json_text_number(root, "budget_percent", 0.01, 100, &budget_percent, error) < 0)
		return -EINVAL;
	pacing->window_ms = lround(window_sec * 1000);
	pacing->budget_ppm = lround(budget_percent * MILLION / 100);
	return read_deploy(pacing, json_object_get(root, "deploy"), error)
		       ?: read_lottery(&pacing->lottery, json_object_get(root, "probabilistic"), error);
}

static int read_listen(struct config *config, const json_t *root, struct error *error)
{
	const char *given = NULL;
	struct in_addr address;
	int64_t port;

	if (json_text_string(root, "listen", &given, error) < 0)
		return -EINVAL;
	if (!given)
		return 0;

	auto_free char *host = strndup(given, strcspn(given, ":"));

	if (!host || inet_pton(AF_INET, equals(host, "localhost") ? "127.0.0.1" : host, &address) != 1 ||
	    ntohl(address.s_addr) >> IN_CLASSA_NSHIFT != IN_LOOPBACKNET || !given[strlen(host)] ||
	    text_to_integer(given + strlen(host) + 1, 0, UINT16_MAX, &port) < 0)
		return error_set(
			error, -EINVAL,
			"\"listen\" must be an IPv4 loopback address and a port, such as \"127.0.0.1:7071\"");
	config->listen = (struct sockaddr_in){ AF_INET, htons(port), address };
	return 0;
}

static int read_readers(struct config *config, const json_t *root, struct error *error)
{
	json_t *uids = json_object_get(root, "reader_uids"), *uid;
	bool is_sound = !uids || json_is_array(uids);
	size_t index;

	json_array_foreach(uids, index, uid)
		is_sound &= json_is_integer(uid) && json_integer_value(uid) >= 0 &&
			    json_integer_value(uid) < UINT32_MAX;
	if (!is_sound)
		return error_set(error, -EINVAL, "\"reader_uids\" must be a list of user ids, as numbers");
	config->reader_uids = uids;
	return 0;
}

static int read_root(struct config *config, struct error *error)
{
	static const char *const keys[] = { "exporters",      "labels",	       "relabel", "window_sec",
					    "budget_percent", "probabilistic", "deploy",  "scrape",
					    "listen",	      "reader_uids",   NULL };
	const json_t *root = config->root;

	config->exporters = json_object_get(root, "exporters");
	if (json_text_check_keys(root, keys, error) < 0 || read_labels(root, &config->labels, error) < 0 ||
	    relabel_new(json_object_get(root, "relabel"), &config->relabel, error) < 0 ||
	    read_pacing(&config->pacing, root, error) < 0 ||
	    read_scrapes(config, json_object_get(root, "scrape"), error) < 0 ||
	    read_listen(config, root, error) < 0 || read_readers(config, root, error) < 0)
		return -EINVAL;
	return exporters_check(config->exporters, error);
}

static int read_file(const char *path, json_t **ret, struct error *error)
{
	auto_close int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	auto_buffer struct buffer file = {};
	int result = fd < 0 ? -errno : buffer_read_fd(&file, fd, CONFIG_SIZE_MAX);

	if (result == -EFBIG)
		return error_set(error, result, "the settings may be 1 MiB at most");
	if (result < 0)
		return error_set(error, result, "cannot read RUNNER_CONFIG_FILE: %s", strerror(-result));
	return json_text_parse(&file, ret, error);
}

int config_load(const char *path, const char *instance, struct config **ret, struct error *error)
{
	auto_release(config_freep) struct config *config = calloc(1, sizeof(*config));

	if (!config || (!path && !(config->root = json_object())))
		return error_set(error, -ENOMEM, "out of memory");
	config->pacing = (struct pacing){ .deploy_duration_sec = 60,
					  .deploy_warmup_sec = 5,
					  .lottery = { 100, .instance = instance } };

	int result = (path ? read_file(path, &config->root, error) : 0) ?: read_root(config, error);

	if (result < 0)
		return error_set(error, result, "%s: %s", path ?: "the default settings", error->text);
	*ret = take_pointer(config);
	return 0;
}

void config_free(struct config *config)
{
	if (!config)
		return;
	relabel_free(config->relabel);
	vec_free(&config->scrapes);
	json_decref(config->root);
	free(config);
}
