#include "witness/formats/report.h"

#include <inttypes.h>
#include <math.h>

#include "witness/formats/named_stacks.h"
#include "witness/formats/summary.h"

#define FRAME_NO_STACK "[no stack]"
#define VALUE_TEXT_MAX 32

struct function_cost {
	const char *name;
	int64_t self, total;
	size_t counted_rows; /* one more than the last row in `total`, so that recursion counts once */
};

struct report {
	const char *axis, *type, *unit;
	struct named_stacks stacks;
	vec_of(struct function_cost) functions;
	int64_t total, without_stack;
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

static int compare_costs(const void *first, const void *second)
{
	const struct function_cost *a = first, *b = second;

	return compare_numbers(llabs(b->self), llabs(a->self)) ?:
		       a->self ? strcmp(a->name, b->name) :
				 compare_numbers(llabs(b->total), llabs(a->total)) ?: strcmp(a->name, b->name);
}

static void count_row(struct report *report, size_t row, struct function_cost *costs)
{
	size_t depth;
	const uint32_t *names = named_stacks_row(&report->stacks, row, &depth);
	int64_t value = report->stacks.values.items[row];

	report->total += value;
	*(depth ? &costs[names[depth - 1]].self : &report->without_stack) += value;
	for (size_t i = 0; i < depth; i++) {
		struct function_cost *cost = &costs[names[i]];

		cost->total += cost->counted_rows > row ? 0 : value;
		cost->counted_rows = row + 1;
	}
}

static int rank_functions(struct report *report)
{
	size_t count = intern_count(&report->stacks.names);
	auto_free struct function_cost *costs = calloc(count + 1, sizeof(*costs));

	if (!costs)
		return -ENOMEM;
	for (size_t row = 0; row < intern_count(&report->stacks.rows); row++)
		count_row(report, row, costs);
	for (size_t id = 0; id < count; id++) {
		costs[id].name = intern_key(&report->stacks.names, id);
		if (costs[id].counted_rows && vec_push(&report->functions, costs[id]) < 0)
			return -ENOMEM;
	}
	vec_sort(&report->functions, compare_costs);
	return 0;
}

static void report_free(struct report *report)
{
	named_stacks_free(&report->stacks);
	vec_free(&report->functions);
}

static int report_build(struct report *report, const struct capture *capture, const char *axis,
			const char *type, struct error *error)
{
	struct report_choice choice;
	int columns[PROFILE_TYPES_MAX], result = report_choose(capture, axis, type, &choice, error);

	if (result < 0)
		return result;

	const struct profile *profile = choice.axis->profile;

	for (size_t i = 0; i < PROFILE_TYPES_MAX; i++)
		columns[i] = i == choice.type ? 0 : COLUMN_UNUSED;
	report->axis = choice.axis->name;
	report->type = type_name(profile, choice.type);
	report->unit = profile_string(profile, profile->types[choice.type].unit);
	report->stacks.columns = 1;
	result = named_stacks_add(&report->stacks, profile, columns) ?: rank_functions(report);
	return result < 0 ? error_set(error, profile_explain(result, error), "%s: %s", capture->source,
				      error->text)
			  : 0;
}

/* Units of one kind follow each other, smallest first. */
static const struct unit {
	const char *name, *symbol;
	double in_next; /* how many make the next unit, or 0 */
} units[] = {
	{ "nanoseconds", "ns", 1000 }, { "microseconds", "us", 1000 }, { "milliseconds", "ms", 1000 },
	{ "seconds", "s", 0 },	       { "bytes", "B", 1024 },	       { "kilobytes", "KiB", 1024 },
	{ "megabytes", "MiB", 1024 },  { "gigabytes", "GiB", 1024 },   { "terabytes", "TiB", 0 },
};

static const struct unit *find_unit(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(units); i++)
		if (equals(name, units[i].name))
			return &units[i];
	return NULL;
}

static const char *format_value(char text[VALUE_TEXT_MAX], int64_t value, const char *unit_name)
{
	const struct unit *given = find_unit(unit_name), *unit = given;
	double scaled = value;

	if (!given || value == 0) {
		snprintf(text, VALUE_TEXT_MAX, "%" PRId64, value);
		return text;
	}
	for (; unit->in_next != 0 && fabs(scaled) >= unit->in_next; unit++)
		scaled /= unit->in_next;
	snprintf(text, VALUE_TEXT_MAX, "%.*f %s", unit == given ? 0 : 2, scaled, unit->symbol);
	return text;
}

static void print_cost(const struct report *report, int64_t value, FILE *out)
{
	char text[VALUE_TEXT_MAX];

	fprintf(out, "%11s ", format_value(text, value, report->unit));
	if (report->total)
		fprintf(out, "%6.1f%%", 100.0 * value / report->total);
	else
		fprintf(out, "%7s", "-");
}

static void print_table(const struct report *report, size_t rows, FILE *out)
{
	bool needs_unit = !find_unit(report->unit) && *report->unit && !equals(report->unit, "count");
	char text[VALUE_TEXT_MAX];

	fprintf(out, "\nTotal %s: %s%s%s", report->type, format_value(text, report->total, report->unit),
		needs_unit ? " " : "", needs_unit ? report->unit : "");
	if (!equals(report->axis, report->type))
		fprintf(out, " (axis %s)", report->axis);
	if (report->without_stack)
		fprintf(out, ", of which %s with no stack",
			format_value(text, report->without_stack, report->unit));
	fputc('\n', out);
	if (report->functions.count == 0)
		return;
	fprintf(out, "%11s %7s%11s %7s  %s\n", "SELF", "", "TOTAL", "", "FUNCTION");
	for (size_t i = 0; i < MIN(rows, report->functions.count); i++) {
		const struct function_cost *cost = &report->functions.items[i];

		print_cost(report, cost->self, out);
		print_cost(report, cost->total, out);
		fprintf(out, "  %s\n", cost->name);
	}
	if (report->functions.count > rows)
		fprintf(out, "%40sand %zu more\n", "", report->functions.count - rows);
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
	if (!only_summary)
		print_table(&report, rows, out);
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

	for (size_t row = 0, depth; result == 0 && row < intern_count(&report.stacks.rows); row++) {
		const uint32_t *names = named_stacks_row(&report.stacks, row, &depth);

		for (size_t i = 0; i < depth; i++) {
			if (i)
				fputc_unlocked(';', out);
			print_frame(intern_key(&report.stacks.names, names[i]), out);
		}
		fprintf(out, "%s %" PRId64 "\n", depth ? "" : FRAME_NO_STACK,
			report.stacks.values.items[row]);
	}
	return result;
}

int report_to_json(const struct capture *capture, const char *axis, const char *type, json_t **ret,
		   struct error *error)
{
	auto_release(report_free) struct report report = {};
	auto_json json_t *functions = json_array();
	int result = report_build(&report, capture, axis, type, error);

	if (result < 0)
		return result;
	vec_for_each(cost, &report.functions)
		if (json_array_append_new(functions, json_pack("{ss sI sI}", "name", cost->name, "self",
							       (json_int_t)cost->self, "total",
							       (json_int_t)cost->total)) < 0)
			return profile_explain(-ENOMEM, error);
	*ret = json_pack("{ss ss ss sI sO sO}", "axis", report.axis, "type", report.type, "unit", report.unit,
			 "total", (json_int_t)report.total, "capture", capture->meta, "functions", functions);
	return *ret ? 0 : profile_explain(-ENOMEM, error);
}
