/* The settings file, RUNNER_CONFIG_FILE. One fault refuses all of it. */
#pragma once

#include <netinet/in.h>

#include "witness/continuous/lottery.h"
#include "witness/continuous/relabel.h"

enum go_page {
	GO_PAGE_HEAP,
	GO_PAGE_GOROUTINE,
	GO_PAGE_MUTEX,
	GO_PAGE_BLOCK,
	GO_PAGE_CPU, /* last, since it takes the rest of the window */
	GO_PAGE_COUNT,
};

extern const char *const go_page_names[GO_PAGE_COUNT];

struct scrape_target {
	const char *url, *service_name;
	json_t *labels; /* may be NULL */
	uint32_t pages; /* a bit for each */
};

/* What the threads each keep a copy of. */
struct pacing {
	uint32_t window_ms, budget_ppm;
	uint32_t deploy_duration_sec, deploy_warmup_sec;
	struct lottery lottery;
};

/* What it points at belongs to `root`. The JSON members are NULL when they are not given. */
struct config {
	json_t *root, *labels, *reader_uids, *exporters;
	struct pacing pacing;
	struct relabel *relabel;
	vec_of(struct scrape_target) scrapes;
	struct sockaddr_in listen; /* its family is 0 for none */
};

/* A NULL `path` gives the defaults. Messages start with the path, and name the key and its place. */
int config_load(const char *path, const char *instance, struct config **ret, struct error *error);
void config_free(struct config *config);
DEFINE_RELEASE(struct config *, config_free)

/* Whether profiles have anywhere to go. */
static inline bool config_has_outlet(const struct config *config)
{
	return config->listen.sin_family || json_array_size(config->exporters);
}
