/* What the page's views read from the profile store. */
#include "common/pprof.h"
#include "witness/hub/features.h"
#include "witness/hub/page/graphs.h"
#include "witness/hub/profiles/selection.h"
#include "witness/series/types.h"

#define STEP_MS_MAX (INT64_C(1) << 40)

static json_t *describe_type(const char *id)
{
	struct series_type type;
	struct error ignored;

	if (series_type_parse(id, &type, &ignored) < 0)
		return NULL;
	return json_pack("{ss ss ss ss ss sb}", "id", id, "name", type.parts[TYPE_NAME], "sample",
			 type.parts[TYPE_SAMPLE], "unit", type.parts[TYPE_UNIT], "group",
			 series_type_group(&type), "is_level", series_type_is_level(&type));
}

/* NULL without memory. */
static json_t *list_of(const struct intern *set, json_t *(*describe)(const char *))
{
	auto_json json_t *list = json_array();

	for (size_t id = 0; id < intern_count(set); id++)
		if (json_array_append_new(list, describe(intern_key(set, id))) < 0)
			return NULL;
	return take_pointer(list);
}

static int get_catalog(struct call *call, struct error *error)
{
	struct series_store *store = call->hub->series;
	auto_selection struct selection selection = {};
	auto_release(intern_free) struct intern types = {};
	auto_release(intern_free) struct intern labels = {};
	auto_release(intern_free) struct intern values = {};
	const struct series_query *query = &selection.query;
	int result = selection_read(&selection, call, "", error);

	result = result ?: series_types(store, query, &types, error);
	result = result ?: series_label_names(store, query, &labels, error);
	result = result
			 ?: series_label_values(store, query, call_query(call, "label") ?: LABEL_SERVICE,
						&values, error);
	return result
		       ?: call_reply_json(call, 200,
					  json_pack("{so so so}", "types", list_of(&types, describe_type),
						    "labels", list_of(&labels, json_string), "values",
						    list_of(&values, json_string)),
					  error);
}

static int get_versions(struct call *call, struct error *error)
{
	auto_selection struct selection selection = {};
	json_t *versions;
	int result = selection_read(&selection, call, "", error);

	result = result ?: series_versions(call->hub->series, &selection.query, "version", &versions, error);
	return result ?: call_reply_json(call, 200, json_pack("{so}", "versions", versions), error);
}

static json_t *describe_line(const struct series_line *line)
{
	auto_json json_t *points = json_array();

	for (const struct series_point *point = line->points; point < line->points + line->point_count;
	     point++)
		if (json_array_append_new(points, json_pack("[I f I]", (json_int_t)point->time_ms, point->sum,
							    (json_int_t)point->count)) < 0)
			return NULL;
	return json_pack("{ss sO}", "value", labels_first(line->labels).value, "points", points);
}

static int get_timeline(struct call *call, struct error *error)
{
	auto_selection struct selection selection = {};
	auto_release(series_timeline_free) struct series_timeline timeline = {};
	auto_json json_t *lines = json_array();
	const char *by = call_query(call, "by");
	int64_t step_ms = 0;
	int result = selection_read(&selection, call, "", error);

	selection.query.function = call_query(call, "function");
	result = result ?: call_query_integer(call, "step", 0, STEP_MS_MAX, &step_ms, error);
	result = result
			 ?: series_timeline(call->hub->series, &selection.query,
					    (struct texts){ &by, by != NULL }, step_ms, &timeline, error);
	vec_for_each(line, &timeline.lines)
		if (result == 0 && json_array_append_new(lines, describe_line(line)) < 0)
			return profile_explain(-ENOMEM, error);
	return result ?: call_reply_json(call, 200, json_pack("{sO}", "lines", lines), error);
}

static int get_pprof(struct call *call, struct error *error)
{
	auto_selection struct selection selection = {};
	auto_profile struct profile *profile = NULL;
	auto_buffer struct buffer pprof = {};
	int result = selection_read(&selection, call, "", error);

	result = result
			 ?: series_merge(call->hub->series, &selection.query, DETAIL_LINES, 0, &profile, NULL,
					 error);
	if (result != 0)
		return result;
	if (profile_sample_count(profile) == 0)
		return error_set(error, -ENOENT, "no samples match");
	if (pprof_encode(profile, &pprof) < 0)
		return profile_explain(-ENOMEM, error);
	return call_reply_buffer(call, 200, "application/octet-stream", &pprof, error);
}

static const struct route routes[] = {
	{ "GET", "/api/page/catalog", ALLOW_READERS, get_catalog, .pool = POOL_QUERIES },
	{ "GET", "/api/page/versions", ALLOW_READERS, get_versions, .pool = POOL_QUERIES },
	{ "GET", "/api/page/timeline", ALLOW_READERS, get_timeline, .pool = POOL_QUERIES },
	{ "GET", "/api/page/pprof", ALLOW_READERS, get_pprof, .pool = POOL_QUERIES },
	{ "GET", "/api/page/graph", ALLOW_READERS, graphs_get_merged, .pool = POOL_QUERIES },
	{ "GET", "/api/page/comparison", ALLOW_READERS, graphs_get_comparison, .pool = POOL_QUERIES },
	{ "GET", "/api/page/captures/{request}/{axis}", ALLOW_READERS, graphs_get_capture,
	  .pool = POOL_QUERIES },
	{},
};

const struct feature views_feature = { routes };
