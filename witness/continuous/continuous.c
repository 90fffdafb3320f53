#include "witness/continuous/continuous.h"

#include <sys/utsname.h>

#include "common/policy.h"
#include "witness/continuous/port.h"
#include "witness/continuous/scraper.h"
#include "witness/continuous/supervisor.h"
#include "witness/log.h"

struct continuous {
	struct continuous_host host;
	struct utsname system;
	struct config *config;
	bool has_work;

	struct outlet outlet;
	struct port *port;
	vec_of(struct scraper *) scrapers;
	struct deploys deploys;
	struct clerk clerk;
	struct supervisor supervisor;
};

static void stop_scrapers(struct continuous *continuous)
{
	vec_for_each(scraper, &continuous->scrapers)
		scraper_ask_to_stop(*scraper);
	vec_for_each(scraper, &continuous->scrapers)
		scraper_stop(*scraper);
	vec_free(&continuous->scrapers);
}

/* A scraper that is started again loses a window. */
static bool scrapes_alike(const struct config *a, const struct config *b)
{
	static const char *const keys[] = { "scrape", "window_sec", "probabilistic" };

	for (size_t i = 0; i < ARRAY_SIZE(keys); i++) {
		const json_t *first = json_object_get(a->root, keys[i]),
			     *second = json_object_get(b->root, keys[i]);

		if ((first || second) && !json_equal(first, second))
			return false;
	}
	return config_has_outlet(a) == config_has_outlet(b);
}

static void replace_scrapers(struct continuous *continuous, const struct config *config)
{
	struct error error = { "out of memory" };
	struct scraper *scraper;

	stop_scrapers(continuous);
	vec_for_each(target, &config->scrapes) {
		if (!config_has_outlet(config))
			return;
		if (vec_reserve(&continuous->scrapers, 1) < 0 ||
		    scraper_start(target, &config->pacing, &continuous->outlet, &scraper, &error) < 0)
			log_line("%s is not scraped: %s", target->service_name, error.text);
		else
			continuous->scrapers.items[continuous->scrapers.count++] = scraper;
	}
}

/* Of all that the settings ask for, only these two can fail, and then neither is changed. */
static int replace_outlets(struct continuous *continuous, const struct config *config, struct error *error)
{
	auto_release(port_closep) struct port *port = NULL;
	bool is_first = !continuous->config;
	bool moves =
		is_first || memcmp(&continuous->config->listen, &config->listen, sizeof(config->listen)) != 0;

	/* The port reads the outlet's settings, so it cannot come before the first. */
	if (is_first && outlet_configure(&continuous->outlet, config, error) < 0)
		return -EIO;
	if (moves && config->listen.sin_family &&
	    port_open(&config->listen, &continuous->outlet, &port, error) < 0)
		return -EIO;
	if (!is_first && outlet_configure(&continuous->outlet, config, error) < 0)
		return -EIO;
	if (moves) {
		port_close(continuous->port);
		continuous->port = take_pointer(port);
	}
	return 0;
}

/* Returns whether there is anything to do. */
static bool announce(const struct allowlist *list, const struct config *config)
{
	const struct lottery *lottery = &config->pacing.lottery;
	size_t profiled = 0, deployed = 0;

	vec_for_each(entry, &list->entries) {
		profiled += entry->axes != 0;
		deployed += entry->captures_on_deploy;
	}
	if ((profiled || config->scrapes.count) && !config_has_outlet(config)) {
		log_line(
			"nothing is profiled continuously, since the profiles would go nowhere: give \"exporters\" or \"listen\" in RUNNER_CONFIG_FILE");
		return deployed;
	}
	if (!profiled && !deployed && !config->scrapes.count)
		return false;
	log_line("continuous mode: %zu profiled, %zu captured on deploy, %zu scraped, in windows of %g s",
		 profiled, deployed, config->scrapes.count, config->pacing.window_ms / 1000.0);
	if (lottery->interval_sec)
		log_line("profiling in %g%% of intervals of %u s", lottery->percent, lottery->interval_sec);
	else if (lottery->percent < 100)
		log_line("this host is %samong the %g%% that profile",
			 lottery_draw(lottery, 0).is_chosen ? "" : "not ", lottery->percent);
	return true;
}

int continuous_reload(struct continuous *continuous, struct error *error)
{
	const struct continuous_host *host = &continuous->host;
	auto_release(allowlist_freep) struct allowlist *list = NULL;
	auto_release(config_freep) struct config *config = NULL;

	if (policy_load(host->allowlist_path, &list, error) < 0 ||
	    config_load(host->settings_path, host->instance, &config, error) < 0 ||
	    replace_outlets(continuous, config, error) < 0)
		return -EINVAL;
	continuous->has_work = announce(list, config);
	if (!continuous->config || !scrapes_alike(continuous->config, config))
		replace_scrapers(continuous, config);
	deploys_configure(&continuous->deploys, &config->pacing);
	supervisor_give_orders(&continuous->supervisor, (struct orders){ take_pointer(list), config->pacing,
									 config_has_outlet(config) });
	config_free(continuous->config);
	continuous->config = take_pointer(config);
	return 0;
}

static int label_host(struct continuous *continuous)
{
	/* In a pod, the host's name is the pod's. */
	const char *node = getenv("RUNNER_NODE_NAME");
	json_t *labels = continuous->outlet.host_labels = json_object();

	uname(&continuous->system);
	continuous->host.instance = continuous->host.instance ?: continuous->system.nodename;
	return !labels ? -ENOMEM : label_set(labels, "node", node && *node ? node : continuous->system.nodename) ?: label_set(labels, "instance", continuous->host.instance);
}

int continuous_start(const struct continuous_host *host, struct continuous **ret, struct error *error)
{
	auto_release(continuous_stopp) struct continuous *continuous = malloc(sizeof(*continuous));

	if (!continuous)
		return error_set(error, -ENOMEM, "out of memory");
	*continuous = (struct continuous){
		*host,
		.outlet = { host->directory },
		.clerk = { &continuous->outlet, &continuous->deploys },
		.supervisor = { &continuous->host, &continuous->clerk },
	};
	if (label_host(continuous) < 0)
		return error_set(error, -ENOMEM, "out of memory");

	int result = deploys_start(&continuous->deploys, &continuous->host, &continuous->outlet.metrics, error) ?:
		supervisor_start(&continuous->supervisor, error) ?: continuous_reload(continuous, error);

	if (result == 0)
		*ret = take_pointer(continuous);
	return result;
}

bool continuous_has_work(const struct continuous *continuous)
{
	return continuous->has_work;
}

void continuous_stop(struct continuous *continuous)
{
	if (!continuous)
		return;
	thread_ask_to_stop(&continuous->deploys.thread);
	port_close(continuous->port);
	stop_scrapers(continuous);
	supervisor_stop(&continuous->supervisor);
	deploys_stop(&continuous->deploys);
	clerk_free(&continuous->clerk);
	outlet_free(&continuous->outlet);
	config_free(continuous->config);
	free(continuous);
}
