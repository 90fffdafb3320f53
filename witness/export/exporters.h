/* Sends continuous profiles on. Each exporter has a spool and a thread, so a slow one delays no other. */
#pragma once

#include <jansson.h>

#include "common/base.h"
#include "common/error.h"

struct exporters;

struct exporter_counts {
	const char *name;
	uint64_t sent, failed_attempts, refused, dropped; /* since the start */
	uint64_t waiting;
};

/* `settings` is the array "exporters" of the settings file, or NULL. Spools go under `directory`. */
int exporters_start(const json_t *settings, const char *directory, struct exporters **ret,
		    struct error *error);

/* Checks the settings and starts nothing. */
int exporters_check(const json_t *settings, struct error *error);

/* What has not been sent stays in the spools for the next start. */
void exporters_stop(struct exporters *exporters);
DEFINE_RELEASE(struct exporters *, exporters_stop)

/*
 * Queues one gzipped pprof for every exporter, and logs what goes wrong. `labels` is an object of strings
 * that holds "__name__" (process_cpu, off_cpu, memory...) and "service_name". Any thread may call it.
 */
void exporters_submit(struct exporters *exporters, const json_t *labels, const void *pprof, size_t size);

size_t exporters_count(const struct exporters *exporters);
struct exporter_counts exporters_counts(struct exporters *exporters, size_t index);
