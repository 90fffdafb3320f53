#include "witness/continuous/metrics.h"

#include <inttypes.h>
#include <stdarg.h>

#include "common/json_text.h"

#define LABELS_MAX 3

static const struct {
	const char *name, *help, *labels[LABELS_MAX + 1];
} catalog[METRIC_COUNT] = {
	[METRIC_WINDOWS] = { "windows", "Windows that ptop has committed." },
	[METRIC_FOLLOWED_SECONDS] = { "followed_seconds",
				      "Time for which replicas were followed. Its rate is their number.",
				      { "service_name" } },
	[METRIC_PROFILES] = { "profiles",
			      "Profiles of one replica and window, by the state of their axis.",
			      { "service_name", "axis", "state" } },
	[METRIC_SAMPLES] = { "samples", "Samples in those profiles.", { "service_name", "axis" } },
	[METRIC_PTOP_STARTS] = { "ptop_starts", "Starts of ptop, by their reason.", { "reason" } },
	[METRIC_PTOP_FAILURES] = { "ptop_failures", "Runs of ptop that failed, and lost their open window." },
	[METRIC_SCRAPES] = { "scrapes",
			     "Requests to a Go server's /debug/pprof.",
			     { "service_name", "profile", "outcome" } },
	[METRIC_DEPLOY_CAPTURES] = { "deploy_captures",
				     "Attempts at a capture on deploy.",
				     { "service_name", "outcome" } },
};

static const struct {
	const char *name, *type, *help;
	size_t offset;
} exporter_catalog[] = {
	{ "sent_total", "counter", "Profiles that the destination has taken.",
	  offsetof(struct exporter_counts, sent) },
	{ "failed_attempts_total", "counter", "Attempts that will be made again.",
	  offsetof(struct exporter_counts, failed_attempts) },
	{ "refused_total", "counter", "Profiles that the destination will never take.",
	  offsetof(struct exporter_counts, refused) },
	{ "dropped_total", "counter", "Profiles that the spool had no room for.",
	  offsetof(struct exporter_counts, dropped) },
	{ "waiting", "gauge", "Profiles in the spool.", offsetof(struct exporter_counts, waiting) },
};

void metrics_free(struct metrics *metrics)
{
	for (size_t i = 0; i < METRIC_COUNT; i++)
		json_decref(metrics->series[i]);
}

/* Values are clean text, so they have no line break. */
static void write_label(FILE *out, const char *name, const char *value)
{
	fprintf(out, "%s=\"", name);
	for (; *value; value++)
		fprintf(out, "%s%c", strchr("\\\"", *value) ? "\\" : "", *value);
	fputc('"', out);
}

void metrics_add(struct metrics *metrics, enum metric metric, double amount, ...)
{
	const char *const *labels = catalog[metric].labels;
	auto_free char *key = NULL;
	size_t size;
	FILE *out = open_memstream(&key, &size);
	va_list values;

	if (!out)
		return;
	va_start(values, amount);
	for (size_t i = 0; labels[i]; i++) {
		fputc(i ? ',' : '{', out);
		write_label(out, labels[i], va_arg(values, const char *));
	}
	va_end(values);
	fputs(labels[0] ? "}" : "", out);
	if (fclose(out) != 0)
		return;

	with_lock(&metrics->mutex);
	json_t *series = metrics->series[metric] = metrics->series[metric] ?: json_object();

	json_object_set_new(series, key, json_real(json_real_value(json_object_get(series, key)) + amount));
}

static void write_exporters(struct exporters *exporters, FILE *out)
{
	for (size_t i = 0; i < ARRAY_SIZE(exporter_catalog); i++) {
		const char *name = exporter_catalog[i].name;

		fprintf(out, "# HELP witness_exporter_%s %s\n# TYPE witness_exporter_%s %s\n", name,
			exporter_catalog[i].help, name, exporter_catalog[i].type);
		for (size_t index = 0; index < exporters_count(exporters); index++) {
			struct exporter_counts counts = exporters_counts(exporters, index);

			fprintf(out, "witness_exporter_%s{", name);
			write_label(out, "exporter", counts.name);
			fprintf(out, "} %" PRIu64 "\n",
				*(const uint64_t *)((const char *)&counts + exporter_catalog[i].offset));
		}
	}
}

void metrics_write(struct metrics *metrics, struct exporters *exporters, FILE *out)
{
	with_lock(&metrics->mutex);
	const char *labels;
	json_t *value;

	for (size_t i = 0; i < METRIC_COUNT; i++) {
		const char *name = catalog[i].name;

		fprintf(out,
			"# HELP witness_continuous_%s_total %s\n# TYPE witness_continuous_%s_total counter\n",
			name, catalog[i].help, name);
		if (!metrics->series[i] && !catalog[i].labels[0])
			fprintf(out, "witness_continuous_%s_total 0\n", name);
		json_object_foreach(metrics->series[i], labels, value)
			fprintf(out, "witness_continuous_%s_total%s %.15g\n", name, labels,
				json_real_value(value));
	}
	if (exporters)
		write_exporters(exporters, out);
}
