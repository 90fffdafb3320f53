#include <math.h>

#include "common/gzip.h"
#include "common/protobuf.h"
#include "witness/cli/columns.h"
#include "witness/cli/query.h"
#include "witness/diff/fields.h"
#include "witness/formats/import.h"
#include "witness/formats/message_json.h"
#include "witness/formats/quantity.h"
#include "witness/formats/querier.pb-c.h"
#include "witness/formats/staged_file.h"
#include "witness/series/packer.h"

#define QUERIER "/querier.v1.QuerierService/"
#define TIMEOUT_SEC 300
#define UPLOADS_SHOWN 100

DEFINE_RELEASE(char *, curl_free)

static int call_hub(struct query *query, struct remote_call call, struct remote_reply *reply)
{
	call.reply_size_max = IMPORT_SIZE_MAX;
	call.timeout_sec = TIMEOUT_SEC;
	call.stop_fd = -1;
	return remote_call(query->hub, &call, reply, &query->error)
		       ?: remote_require_success(query->hub, reply, &query->error);
}

static int call_for_json(struct query *query, struct remote_call call, json_t **ret)
{
	auto_reply struct remote_reply reply = {};
	int result = call_hub(query, call, &reply);

	if (result < 0)
		return result;
	*ret = json_loadb((const char *)reply.body.items, reply.body.count, 0, NULL);
	return *ret ? 0
		    : error_set(&query->error, -EBADMSG, "%s did not answer as a hub does",
				remote_origin(query->hub));
}

/* Adds the range to the fields, whose reference it takes. Free the text. */
static int write_request(struct query *query, json_t *fields, char **ret)
{
	auto_json json_t *request = fields;

	json_object_set_new(request, "start", json_integer(query->start_ms));
	json_object_set_new(request, "end", json_integer(query->end_ms));
	*ret = json_dumps(request, JSON_COMPACT);
	return *ret ? 0
		    : error_set(&query->error, -EINVAL, "the selector, the type and labels must be UTF-8");
}

static int ask(struct query *query, const char *path, json_t *fields, json_t **ret)
{
	auto_free char *body = NULL;

	return write_request(query, fields, &body)
		       ?: call_for_json(query,
					(struct remote_call){ path, .content_type = "application/json",
							      .body = body, .body_size = strlen(body) },
					ret);
}

static int list_types(struct query *query, json_t **ret)
{
	return ask(query, QUERIER "LabelValues",
		   json_pack("{ss s[s]}", "name", "__profile_type__", "matchers", query->selector), ret);
}

static int nothing_matches(struct query *query)
{
	return error_set(
		&query->error, -ENOENT,
		"no samples match; widen --from or --selector, or see what there is with --types and --uploads");
}

/* How well a short name fits: best as the sample type, then as the group, then as the name. */
static int fit(const struct series_type *type, const char *word)
{
	const char *const names[] = { type->parts[TYPE_SAMPLE], series_type_group(type),
				      type->parts[TYPE_NAME] };

	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		if (strcasecmp(names[i], word) == 0)
			return 2 * (ARRAY_SIZE(names) - i) + !equals(type->parts[TYPE_UNIT], "count");
	return 0;
}

int query_choose_type(struct query *query)
{
	auto_json json_t *reply = NULL;
	struct error listed = { "" };
	struct series_type type;
	size_t index, count = 0;
	int best = 0;
	json_t *id;

	if (strchr(query->type, ':'))
		return series_type_parse(query->type, &query->chosen, &query->error);
	if (list_types(query, &reply) < 0)
		return -EIO;
	json_array_foreach(json_object_get(reply, "names"), index, id) {
		if (series_type_parse(json_string_value(id) ?: "", &type, &query->error) < 0)
			return -EBADMSG;
		if (fit(&type, query->type) < best)
			continue;
		count = fit(&type, query->type) > best ? 1 : count + 1;
		best = fit(&type, query->type);
		query->chosen = type;
		error_format(&listed, "%s%s%s", count > 1 ? listed.text : "", count > 1 ? ", " : "", type.id);
	}
	if (count == 0)
		return nothing_matches(query);
	if (best && count == 1)
		return 0;
	return error_set(&query->error, -ENOENT,
			 best ? "'%s' could be any of: %s"
			      : "no type called '%s' has data there; these do: %s",
			 query->type, listed.text);
}

static int show(struct query *query, json_t *rows, const struct column *columns)
{
	while (query->form.rows && json_array_size(rows) > (size_t)query->form.rows)
		json_array_remove(rows, json_array_size(rows) - 1);
	if (query->form.output) {
		cli_print_json(rows);
	} else if (!json_array_size(rows)) {
		log_line("nothing matches");
	} else if (columns) {
		columns_print(rows, columns);
	} else {
		for (size_t i = 0; i < json_array_size(rows); i++) {
			struct error clean;

			error_format(&clean, "%s", json_string_value(json_array_get(rows, i)) ?: "");
			puts(clean.text);
		}
	}
	return 0;
}

int query_types(struct query *query)
{
	auto_json json_t *reply = NULL, *rows = json_array();
	struct series_type type;
	int result = list_types(query, &reply);
	size_t index;
	json_t *id;

	json_array_foreach(json_object_get(reply, "names"), index, id) {
		result = result ?: series_type_parse(json_string_value(id) ?: "", &type, &query->error);
		if (result == 0)
			json_array_append_new(rows, json_pack("{ss ss ss ss}", "id", type.id, "group",
							      series_type_group(&type), "type",
							      type.parts[TYPE_SAMPLE], "unit",
							      type.parts[TYPE_UNIT]));
	}
	return result
		       ?: show(query, rows,
			       (struct column[]){ { "GROUP", "group" },
						  { "TYPE", "type" },
						  { "UNIT", "unit" },
						  { "ID", "id" },
						  {} });
}

/* The querier's lists take no type, so it joins the selector. */
static json_t *selector_with_type(const struct query *query)
{
	const char *rest = query->selector + strspn(query->selector, " ");
	bool braced = *rest == '{';

	if (!query->type)
		return json_string(query->selector);
	return json_sprintf("{__profile_type__=\"%s\",%s%s", query->chosen.id, rest + braced,
			    braced ? "" : "}");
}

int query_labels(struct query *query)
{
	auto_json json_t *reply = NULL;
	int result = ask(query, query->label ? QUERIER "LabelValues" : QUERIER "LabelNames",
			 json_pack("{ss* s[o]}", "name", query->label, "matchers", selector_with_type(query)),
			 &reply);
	json_t *names = json_object_get(reply, "names");

	for (size_t i = json_array_size(names); !query->label && i-- > 0;)
		if (starts_with(json_string_value(json_array_get(names, i)) ?: "", "__"))
			json_array_remove(names, i);
	return result ?: show(query, names, NULL);
}

static json_t *local_time(int64_t time_ms)
{
	time_t seconds = time_ms / 1000;
	char text[64] = "";
	struct tm local;

	if (localtime_r(&seconds, &local))
		strftime(text, sizeof(text), "%F %T", &local);
	return json_string(text);
}

static json_t *labels_as_text(json_t *labels)
{
	struct error text = { "" };
	const char *name;
	json_t *value;

	json_object_foreach(labels, name, value)
		error_format(&text, "%s%s%s=%s", text.text, *text.text ? " " : "", name,
			     json_string_value(value) ?: "");
	return json_string(text.text);
}

/* Adds to a row, which has "labels" and perhaps "time_ms" and "total", the forms that people read. */
static void add_readable(const struct query *query, json_t *row)
{
	const char *first_type = json_string_value(json_array_get(json_object_get(row, "types"), 0)) ?: "";

	if (query->form.output)
		return;
	json_object_set_new(row, "labels", labels_as_text(json_object_get(row, "labels")));
	json_object_set_new(row, "time", local_time((int64_t)number_at(row, "time_ms")));
	json_object_set_new(row, "what",
			    query->type ? json_string(quantity_of_real(number_at(row, "total"),
								       query->chosen.parts[TYPE_UNIT])
							      .text)
					: json_stringn(first_type, strcspn(first_type, ":")));
}

int query_uploads(struct query *query)
{
	auto_json json_t *selector = selector_with_type(query), *reply = NULL;
	auto_release(curl_freep) char *escaped =
		curl_easy_escape(NULL, json_string_value(selector) ?: "?", 0);
	auto_release(curl_freep) char *type = curl_easy_escape(NULL, query->chosen.id, 0);
	auto_free char *parameters = NULL;
	size_t index;
	json_t *row;

	if (!escaped || !type ||
	    asprintf(&parameters, "selector=%s&start=%lld&end=%lld&limit=%lld%s%s", escaped,
		     (long long)query->start_ms, (long long)query->end_ms,
		     (long long)query->form.rows ?: UPLOADS_SHOWN, *type ? "&type=" : "", type) < 0)
		return profile_explain(-ENOMEM, &query->error);

	int result =
		call_for_json(query, (struct remote_call){ "/api/profiles/uploads", parameters }, &reply);

	json_array_foreach(json_object_get(reply, "uploads"), index, row)
		add_readable(query, row);
	return result
		       ?: show(query, json_object_get(reply, "uploads"),
			       (struct column[]){ { "TIME", "time" },
						  { "ID", "id" },
						  { query->type ? "TOTAL" : "NAME", "what" },
						  { "LABELS", "labels" },
						  {} });
}

static void add_points(const struct query *query, const json_t *line, json_t *rows)
{
	auto_json json_t *labels = json_object();
	size_t index;
	json_t *item;

	json_array_foreach(json_object_get(line, "labels"), index, item)
		json_object_set(labels, text_at(item, "name"), json_object_get(item, "value"));
	json_array_foreach(json_object_get(line, "points"), index, item) {
		json_t *row = json_pack(
			"{sO sI so*}", "labels", labels, "total",
			(json_int_t)llround(fmin(number_at(item, "value"), 0x1.fp62)), "time_ms",
			query->step_sec ? json_integer(strtoll(text_at(item, "timestamp"), NULL, 10)) : NULL);

		add_readable(query, row);
		json_array_append_new(rows, row);
	}
}

/* The total of a level, such as live memory, would grow with the number of uploads, so it is their mean. */
int query_totals(struct query *query)
{
	auto_json json_t *reply = NULL, *rows = json_array();
	bool is_level = series_type_is_level(&query->chosen);
	const struct column columns[] = { { "UP_TO", "time" },
					  { is_level ? "MEAN" : "TOTAL", "what" },
					  { query->group_by ? "LABELS" : NULL,
					    query->group_by ? "labels" : NULL },
					  {} };
	size_t index;
	json_t *line;

	/* A step of -1 takes the whole range as one. */
	int result = ask(query, QUERIER "SelectSeries",
			 json_pack("{ss ss sO* sI si}", "profileTypeID", query->chosen.id, "labelSelector",
				   query->selector, "groupBy", query->group_by, "step",
				   (json_int_t)query->step_sec ?: -1, "aggregation", is_level),
			 &reply);

	json_array_foreach(json_object_get(reply, "series"), index, line)
		add_points(query, line, rows);
	return result
		       ?: json_array_size(rows) ? show(query, rows, columns + !query->step_sec)
						: nothing_matches(query);
}

static int fetch_profile(struct query *query, struct remote_reply *reply)
{
	auto_arena struct arena arena = { MIB };
	auto_buffer struct buffer body = {};
	auto_free char *text = NULL;
	void *request;
	int result =
		write_request(query,
			      json_pack("{ss ss ss sO* sO* sO*}", "profileTypeID", query->chosen.id,
					"labelSelector", query->selector, "format", "PROFILE_FORMAT_PPROF",
					"profileIdSelector", query->upload_ids, "traceIdSelector",
					query->trace_ids, "spanSelector", query->span_ids),
			      &text);

	result = result
			 ?: message_from_json(&arena, &querier__stacktraces_request__descriptor, text,
					      strlen(text), &request, &query->error);
	if (result < 0)
		return result;
	if (protobuf_append(request, &body) < 0)
		return profile_explain(-ENOMEM, &query->error);

	struct remote_call call = { QUERIER "SelectMergeStacktraces", .content_type = "application/proto",
				    .body = body.items, .body_size = body.count };

	return call_hub(query, call, reply);
}

/* The value of a message's one field. */
static struct reader unwrap(struct reader message)
{
	reader_varint(&message);
	return unpack_part(&message);
}

static int save(struct query *query, struct reader pprof)
{
	auto_release(staged_file_free) struct staged_file file = {};
	auto_buffer struct buffer packed = {};

	if (gzip_compress(pprof.at, reader_left(&pprof), &packed) < 0)
		return profile_explain(-ENOMEM, &query->error);
	return staged_file_write(&file, query->out_path, packed.items, packed.count, &query->error)
		       ?: staged_file_commit(&file, &query->error);
}

int query_profile(struct query *query)
{
	auto_reply struct remote_reply reply = {};
	auto_capture struct capture *capture = NULL;
	int result = fetch_profile(query, &reply);
	struct reader pprof = unwrap(unwrap(reader_over(reply.body.items, reply.body.count)));

	if (result == 0 && pprof.failed)
		return error_set(&query->error, -EBADMSG, "%s did not answer as a hub does",
				 remote_origin(query->hub));
	result = result
			 ?: import_bytes(query->chosen.id, pprof.at, reader_left(&pprof), &capture,
					 &query->error);
	if (result != 0)
		return result;
	if (!profile_sample_count(capture->axes.items[0].profile))
		return nothing_matches(query);
	if (series_type_is_level(&query->chosen) && json_array_size(query->upload_ids) != 1)
		log_line(
			"these are sums over every upload in the range; --upload shows one moment, and --step the trend");
	result = query->out_path ? save(query, pprof) : 0;
	if (result < 0 || (query->out_path && !query->form.output && !query->form.rows))
		return result;
	return report_form_write(&query->form, capture, &query->error);
}
