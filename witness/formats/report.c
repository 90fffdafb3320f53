#include "witness/formats/report.h"

#include <inttypes.h>

#include "witness/formats/quantity.h"
#include "witness/formats/summary.h"

#define FRAME_NO_STACK "[no stack]"

struct report {
	const char *axis;
	struct ranking ranking;
};

static const char *type_name(const struct profile *profile, size_t type)
{
	return profile_string(profile, profile->types[type].name);
}

static int explain_absence(const struct capture *capture, const char *axis, const char *type,
			   struct error *error)
{
	const json_t *state = json_object_get(json_object_get(capture->meta, "axes"), axis);

	if (state && !capture_find_axis(capture, axis))
		return error_set(error, -ENOENT, "%s: axis '%s' was not measured: %s", capture->source, axis,
				 json_string_value(json_object_get(state, "reason"))
					 ?: "no reason is recorded");
	if (capture->axes.count == 0)
		return error_set(error, -ENOENT, "%s: no axis was measured", capture->source);
	if (axis && !capture_find_axis(capture, axis))
		error_format(error, "%s: there is no axis '%s'", capture->source, axis);
	else if (axis)
		error_format(error, "%s: axis '%s' has no sample type '%s'", capture->source, axis, type);
	else
		error_format(error, "%s: there is no sample type '%s'", capture->source, type);
	vec_for_each(known, &capture->axes) {
		error_format(error, "%s; axis %s has", error->text, known->name);
		for (size_t i = 0; i < known->profile->type_count; i++)
			error_format(error, "%s%s %s", error->text, i ? "," : "",
				     type_name(known->profile, i));
	}
	return -ENOENT;
}

int report_choose(const struct capture *capture, const char *axis, const char *type,
		  struct report_choice *ret, struct error *error)
{
	vec_for_each(known, &capture->axes) {
		int index =
			type ? profile_find_type(known->profile, type) : (int)known->profile->default_type;

		if (index >= 0 && (!axis || equals(axis, known->name))) {
			*ret = (struct report_choice){ known, index };
			return 0;
		}
	}
	explain_absence(capture, axis, type, error);
	return -ENOENT;
}

static void report_free(struct report *report)
{
	ranking_free(&report->ranking);
}

static int report_build(struct report *report, const struct capture *capture, const char *axis,
			const char *type, struct error *error)
{
	struct report_choice choice;
	int result = report_choose(capture, axis, type, &choice, error);

	if (result < 0)
		return result;
	report->axis = choice.axis->name;
	result = ranking_build(&report->ranking, choice.axis->profile, choice.type);
	return result < 0 ? error_set(error, profile_explain(result, error), "%s: %s", capture->source,
				      error->text)
			  : 0;
}

void report_print_cost(const struct ranking *ranking, int64_t value, FILE *out)
{
	fprintf(out, "%11s ", quantity_of(value, ranking->unit).text);
	if (ranking->total)
		fprintf(out, "%6.1f%%", 100.0 * value / ranking->total);
	else
		fprintf(out, "%7s", "-");
}

void report_print_name(const struct ranking *ranking, const struct function_cost *cost, FILE *out)
{
	fprintf(out, "  %s%s\n", cost->name,
		quantity_doubt(cost->total, ranking_batches(ranking, cost), ranking->unit).text);
}

static void print_total(const struct capture *capture, const struct report *report, FILE *out)
{
	const struct ranking *ranking = &report->ranking;
	const char *unit = ranking->unit;
	bool needs_unit = !quantity_has_symbol(unit) && *unit && !equals(unit, "count");

	fprintf(out, "\nTotal %s: ", ranking->type);
	if (ranking->functions.count == 0 && !ranking->without_stack)
		summary_print_none(capture, report->axis, out);
	else
		fprintf(out, "%s%s%s%s", quantity_of(ranking->total, unit).text, needs_unit ? " " : "",
			needs_unit ? unit : "", quantity_doubt(ranking->total, &ranking->batches, unit).text);
	if (!equals(report->axis, ranking->type))
		fprintf(out, " (axis %s)", report->axis);
	if (ranking->without_stack)
		fprintf(out, ", of which %s with no stack", quantity_of(ranking->without_stack, unit).text);
	fputc('\n', out);
}

static void print_table(const struct ranking *ranking, size_t rows, FILE *out)
{
	if (ranking->functions.count == 0)
		return;
	fprintf(out, "%11s %7s%11s %7s  %s\n", "SELF", "", "TOTAL", "", "FUNCTION");
	for (size_t i = 0; i < MIN(rows, ranking->functions.count); i++) {
		const struct function_cost *cost = &ranking->functions.items[i];

		report_print_cost(ranking, cost->self, out);
		report_print_cost(ranking, cost->total, out);
		report_print_name(ranking, cost, out);
	}
	if (ranking->functions.count > rows)
		fprintf(out, "%40sand %zu more\n", "", ranking->functions.count - rows);
}

int report_print_text(const struct capture *capture, const char *axis, const char *type, size_t rows,
		      FILE *out, struct error *error)
{
	auto_release(report_free) struct report report = {};
	bool only_summary = capture->axes.count == 0 && !axis && !type;
	int result = only_summary ? 0 : report_build(&report, capture, axis, type, error);

	if (result < 0)
		return result;
	summary_print(capture, out);
	if (only_summary)
		return 0;
	print_total(capture, &report, out);
	print_table(&report.ranking, rows, out);
	return 0;
}

/* Folded text has no way to quote its separator. */
static void print_frame(const char *name, FILE *out)
{
	for (const char *separator; (separator = strchr(name, ';')); name = separator + 1)
		fprintf(out, "%.*s:", (int)(separator - name), name);
	fputs_unlocked(name, out);
}

int report_print_folded(const struct capture *capture, const char *axis, const char *type, FILE *out,
			struct error *error)
{
	auto_release(report_free) struct report report = {};
	int result = report_build(&report, capture, axis, type, error);

	for (size_t row = 0, depth; result == 0 && row < intern_count(&report.ranking.stacks.rows); row++) {
		const uint32_t *names = named_stacks_row(&report.ranking.stacks, row, &depth);

		for (size_t i = 0; i < depth; i++) {
			if (i)
				fputc_unlocked(';', out);
			print_frame(intern_key(&report.ranking.stacks.names, names[i]), out);
		}
		fprintf(out, "%s %" PRId64 "\n", depth ? "" : FRAME_NO_STACK,
			ranking_row_value(&report.ranking, row));
	}
	return result;
}

/* NULL without batches, and where nothing was seen. */
static json_t *describe_interval(const struct batches *batches)
{
	int64_t bounds[2];

	if (batches_total(batches) <= 0)
		return NULL;
	quantity_bounds(batches, bounds);
	return json_pack("[II]", (json_int_t)bounds[0], (json_int_t)bounds[1]);
}

static json_t *describe_function(const struct ranking *ranking, const struct function_cost *cost)
{
	return json_pack("{ss sI sI so*}", "name", cost->name, "self", (json_int_t)cost->self, "total",
			 (json_int_t)cost->total, "interval",
			 describe_interval(ranking_batches(ranking, cost)));
}

int report_to_json(const struct capture *capture, const char *axis, const char *type, json_t **ret,
		   struct error *error)
{
	auto_release(report_free) struct report report = {};
	auto_json json_t *functions = json_array();
	const struct ranking *ranking = &report.ranking;
	int result = report_build(&report, capture, axis, type, error);

	if (result < 0)
		return result;
	vec_for_each(cost, &ranking->functions)
		if (json_array_append_new(functions, describe_function(ranking, cost)) < 0)
			return profile_explain(-ENOMEM, error);
	*ret = json_pack("{ss ss ss sI so* sO sO}", "axis", report.axis, "type", ranking->type, "unit",
			 ranking->unit, "total", (json_int_t)ranking->total, "interval",
			 describe_interval(&ranking->batches), "capture", capture->meta, "functions",
			 functions);
	return *ret ? 0 : profile_explain(-ENOMEM, error);
}
