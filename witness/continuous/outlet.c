#include "witness/continuous/outlet.h"

#include "witness/continuous/series.h"
#include "witness/log.h"

/* A window may be a little late. */
#define LIFETIME_SLACK_NS (2 * NS_PER_SEC)

/* Two sets of exporters cannot share their spools, so the old ones stop first. */
static int replace_exporters(struct outlet *outlet, const json_t *settings, struct error *error)
{
	struct error ignored;

	exporters_stop(take_pointer(outlet->exporters));

	int result = exporters_start(settings, outlet->directory, &outlet->exporters, error);

	if (result < 0 && outlet->config &&
	    exporters_start(outlet->config->exporters, outlet->directory, &outlet->exporters, &ignored) < 0)
		log_line("the earlier exporters did not start again, so nothing is exported: %s",
			 ignored.text);
	return result;
}

int outlet_configure(struct outlet *outlet, const struct config *config, struct error *error)
{
	with_lock(&outlet->mutex);
	/* Even with the same settings, since they may name files of tokens that have changed. */
	int result = replace_exporters(outlet, config->exporters, error);

	if (result < 0)
		return result;
	outlet->config = config;
	if (!config->listen.sin_family)
		latest_free(&outlet->latest);
	return 0;
}

void outlet_free(struct outlet *outlet)
{
	if (outlet->exporters)
		exporters_stop(outlet->exporters);
	latest_free(&outlet->latest);
	metrics_free(&outlet->metrics);
	json_decref(outlet->host_labels);
}

static int publish(struct outlet *outlet, json_t *labels, const char *axis, const struct buffer *pprof,
		   struct error *error)
{
	const struct config *config = outlet->config;
	auto_buffer struct buffer rewritten = {};

	if ((config->labels && json_object_update_missing(labels, config->labels) < 0) ||
	    json_object_update_missing(labels, outlet->host_labels) < 0)
		return error_set(error, -ENOMEM, "out of memory");

	int is_kept = series_relabel(config->relabel, labels, pprof, &rewritten, error);

	if (is_kept <= 0)
		return is_kept;
	pprof = rewritten.count ? &rewritten : pprof;
	if (outlet->exporters)
		exporters_submit(outlet->exporters, labels, pprof->items, pprof->count);
	if (config->listen.sin_family &&
	    latest_put(&outlet->latest, labels, axis, pprof,
		       config->pacing.window_ms * NS_PER_MS + LIFETIME_SLACK_NS) < 0)
		return error_set(error, -ENOMEM, "out of memory");
	return 0;
}

void outlet_publish(struct outlet *outlet, const json_t *labels, const char *name, const char *axis,
		    const struct buffer *pprof)
{
	with_lock(&outlet->mutex);
	auto_json json_t *own = json_copy((json_t *)labels);
	struct error error = { "out of memory" };

	if (!own || label_set(own, "__name__", name) < 0 || publish(outlet, own, axis, pprof, &error) < 0)
		log_line("a %s profile of %s is lost: %s", axis, label_value(labels, "service_name"),
			 error.text);
}

void outlet_default_env(struct outlet *outlet, char *env, size_t size)
{
	with_lock(&outlet->mutex);

	snprintf(env, size, "%s", label_value(outlet->config->labels, "env"));
}
