/* What anyone may ask: whether the hub is alive, and its metrics. */
#include "witness/hub/features.h"
#include "witness/hub/route.h"
#include "witness/hub/server.h"

void hub_write_metric(FILE *out, const char *name, const char *help, double value)
{
	fprintf(out, "# HELP %s %s\n# TYPE %s %s\n%s %.15g\n", name, help, name,
		ends_with(name, "_total") ? "counter" : "gauge", name, value);
}

static int get_health(struct call *call, struct error *error)
{
	return call_reply_json(call, 200, json_pack("{ss}", "status", "ok"), error);
}

static int get_metrics(struct call *call, struct error *error)
{
	auto_free char *text = NULL;
	size_t size;
	FILE *out = open_memstream(&text, &size);

	if (!out)
		return error_set(error, -ENOMEM, "out of memory");
	for (const struct feature *const *feature = hub_features; *feature; feature++)
		if ((*feature)->write_metrics)
			(*feature)->write_metrics(call->hub, out);
	if (fclose(out) != 0)
		return error_set(error, -ENOMEM, "out of memory");
	return call_reply(call, 200, "text/plain; version=0.0.4; charset=utf-8", text, size, error);
}

static void write_metrics(struct hub *hub, FILE *out)
{
	server_write_metrics(hub->server, out);
}

static const struct route routes[] = {
	{ "GET", "/healthz", ALLOW_ANYONE, get_health, .never_blocks = true },
	{ "GET", "/metrics", ALLOW_ANYONE, get_metrics },
	{},
};

const struct feature status_feature = { routes, .write_metrics = write_metrics };
