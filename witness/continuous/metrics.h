/* What continuous mode has done, in Prometheus's text format. Any thread may count. */
#pragma once

#include <stdio.h>

#include "witness/export/exporters.h"
#include "witness/thread.h"

enum metric {
	METRIC_WINDOWS,
	METRIC_FOLLOWED_SECONDS,
	METRIC_PROFILES,
	METRIC_SAMPLES,
	METRIC_PTOP_STARTS,
	METRIC_PTOP_FAILURES,
	METRIC_SCRAPES,
	METRIC_DEPLOY_CAPTURES,
	METRIC_COUNT,
};

/* A zeroed one is empty. */
struct metrics {
	pthread_mutex_t mutex;
	json_t *series[METRIC_COUNT]; /* numbers, by the text of their labels */
};

void metrics_free(struct metrics *metrics);

/* A value follows for each of the metric's labels, which metrics.c lists. */
void metrics_add(struct metrics *metrics, enum metric metric, double amount, ...);

void metrics_write(struct metrics *metrics, struct exporters *exporters, FILE *out);
