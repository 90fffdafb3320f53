/* Where every continuous profile goes: through the relabel rules, to the exporters and the local port. */
#pragma once

#include "witness/continuous/config.h"
#include "witness/continuous/latest.h"
#include "witness/continuous/metrics.h"

/* Set the first two in a zeroed one. Any thread may use it. */
struct outlet {
	const char *directory;
	json_t *host_labels;
	struct metrics metrics;

	pthread_mutex_t mutex; /* for the rest */
	const struct config *config;
	struct exporters *exporters;
	struct latest latest;
};

/* Borrows `config` until it is given another. After a failure the earlier one still holds. */
int outlet_configure(struct outlet *outlet, const struct config *config, struct error *error);
void outlet_free(struct outlet *outlet);

/* `name` is the label __name__, and `axis` is never freed. `labels` outrank the static ones. Logs failures.
 */
void outlet_publish(struct outlet *outlet, const json_t *labels, const char *name, const char *axis,
		    const struct buffer *pprof);

/* The static label env, or "". */
void outlet_default_env(struct outlet *outlet, char *env, size_t size);
