#include "witness/formats/summary.h"

#include <math.h>

#include "common/text.h"
#include "witness/formats/quantity.h"

static const char *text_at(const json_t *object, const char *key)
{
	const char *text = json_string_value(json_object_get(object, key));

	return text && *text ? text : NULL;
}

/* Prints nothing when there is no text. */
static void print_text(const char *before, const char *text, FILE *out)
{
	char clean[PROFILE_STRING_MAX];

	if (!text)
		return;
	text_clean(clean, sizeof(clean), text, strlen(text));
	fprintf(out, "%s%s", before, clean);
}

/* Prints nothing for a number that is absent or zero. */
static void print_number(const char *before, const json_t *object, const char *key, const char *after,
			 FILE *out)
{
	const json_t *number = json_object_get(object, key);

	if (json_number_value(number) != 0)
		fprintf(out, "%s%.*f%s", before, json_is_real(number) ? 1 : 0, json_number_value(number),
			after);
}

static void print_subject(const struct capture *capture, FILE *out)
{
	const json_t *meta = capture->meta;

	print_text("", text_at(meta, "workload") ?: capture->source, out);
	print_text(", version ", text_at(meta, "version"), out);
	print_text(", env ", text_at(meta, "env"), out);
	print_text(", read as ", text_at(meta, "imported_from"), out);
	print_number(", pid ", json_object_get(meta, "target"), "pid", "", out);
	print_number(", ", meta, "duration_sec", " s", out);
	print_number(" at ", meta, "hz", " Hz", out);
	print_text(", started ", text_at(meta, "started_at"), out);
	fputc('\n', out);
}

void summary_print_missing(const struct capture *capture, FILE *out)
{
	const json_t *probe;
	size_t i;

	json_array_foreach(json_object_get(json_object_get(capture->meta, "probes"), "missing"), i, probe) {
		print_text("missing probe ", text_at(probe, "name"), out);
		print_text(": ", text_at(probe, "reason"), out);
		fputc('\n', out);
	}
}

static json_int_t integer_at(const json_t *object, const char *key)
{
	return json_integer_value(json_object_get(object, key));
}

static double number_at(const json_t *object, const char *key)
{
	return json_number_value(json_object_get(object, key));
}

static void print_probes(const json_t *meta, FILE *out)
{
	const json_t *probes = json_object_get(meta, "probes"), *overhead = json_object_get(meta, "overhead");

	if (!probes)
		return;
	fprintf(out, "%lld of %lld probes attached", integer_at(probes, "attached"),
		integer_at(probes, "requested"));
	if (overhead)
		fprintf(out, ", overhead %g%% against a budget of %g%%", number_at(overhead, "spent_percent"),
			number_at(overhead, "budget_percent"));
	fputc('\n', out);
}

static void print_gauge(const char *label, const json_t *gauge, const char *unit, FILE *out)
{
	struct quantity start = quantity_of(integer_at(gauge, "start"), unit);
	struct quantity end = quantity_of(integer_at(gauge, "end"), unit);

	if (gauge)
		fprintf(out, ", %s %s", label, start.text);
	if (!equals(start.text, end.text))
		fprintf(out, " to %s", end.text);
}

static void print_gauges(const json_t *gauges, FILE *out)
{
	json_int_t slope = integer_at(gauges, "rss_bytes_per_sec"),
		   peak = integer_at(gauges, "rss_peak_bytes");

	if (!gauges)
		return;
	fprintf(out, "process: CPU %.2f s", number_at(gauges, "cpu_sec"));
	print_gauge("RSS", json_object_get(gauges, "rss_bytes"), "bytes", out);
	if (slope)
		fprintf(out, " (%s%s/s)", slope > 0 ? "+" : "", quantity_of(slope, "bytes").text);
	if (peak > integer_at(json_object_get(gauges, "rss_bytes"), "end"))
		fprintf(out, ", peak %s", quantity_of(peak, "bytes").text);
	print_gauge("threads", json_object_get(gauges, "threads"), "count", out);
	print_gauge("descriptors", json_object_get(gauges, "descriptors"), "count", out);
	fputc('\n', out);
}

/* Part of a window is never rounded to all or none of it. */
static void print_coverage(const json_t *axis, FILE *out)
{
	double percent = 100 * number_at(axis, "coverage");

	if (json_object_get(axis, "coverage") && percent < 100)
		fprintf(out, " in %.2g%% of the window", percent < 10 ? percent : MIN(round(percent), 99));
}

void summary_print_none(const struct capture *capture, const char *axis, FILE *out)
{
	fputs("none seen", out);
	print_coverage(json_object_get(json_object_get(capture->meta, "axes"), axis), out);
}

static void print_total(const struct profile *profile, FILE *out)
{
	const struct profile_type *type = &profile->types[profile->default_type];
	const char *unit = profile_string(profile, type->unit);
	bool is_split = batches_split(profile);
	struct batches batches = {};
	int64_t total = 0;

	for (size_t id = 0; id < profile_sample_count(profile); id++) {
		int64_t value = profile_values(profile, id)[profile->default_type];

		total += value;
		if (is_split)
			batches.sums[batches_index(profile, profile_sample(profile, id)->labels)] += value;
	}
	fputs(quantity_of(total, unit).text, out);
	print_text(" ", quantity_has_symbol(unit) ? NULL : profile_string(profile, type->name), out);
	fputs(quantity_doubt(total, &batches, unit).text, out);
}

static void print_findings(const struct capture *capture, const struct capture_axis *measured,
			   const json_t *axis, FILE *out)
{
	json_int_t samples = integer_at(axis, "samples");

	fputs(", ", out);
	if (profile_sample_count(measured->profile) == 0) {
		summary_print_none(capture, measured->name, out);
		return;
	}
	print_total(measured->profile, out);
	if (samples)
		fprintf(out, " from %lld sample%s", samples, samples == 1 ? "" : "s");
	print_coverage(axis, out);
}

/* Axes that share a probe share its reasons, which are long. */
static void print_reason(json_t *axes, const char *name, FILE *out)
{
	const char *reason = text_at(json_object_get(axes, name), "reason"), *first;
	json_t *axis;

	if (!reason)
		return;
	json_object_foreach(axes, first, axis)
		if (equals(text_at(axis, "reason") ?: "", reason))
			break;
	if (equals(first, name))
		print_text(": ", reason, out);
	else
		print_text(": as for ", first, out);
}

static void print_axis(const struct capture *capture, const char *name, const json_t *axis, FILE *out)
{
	const struct capture_axis *measured = capture_find_axis(capture, name);

	print_text("axis ", name, out);
	print_text(": ", text_at(axis, "state"), out);
	if (measured)
		print_findings(capture, measured, axis, out);
	print_number(", ", axis, "lost", " lost", out);
	print_number(", ", axis, "truncated", " truncated", out);
	print_reason(json_object_get(capture->meta, "axes"), name, out);
	fputc('\n', out);
}

void summary_print(const struct capture *capture, FILE *out)
{
	const char *name;
	json_t *item;
	size_t i;

	print_subject(capture, out);
	print_gauges(json_object_get(capture->meta, "gauges"), out);
	print_probes(capture->meta, out);
	summary_print_missing(capture, out);
	json_object_foreach(json_object_get(capture->meta, "axes"), name, item)
		print_axis(capture, name, item, out);
	json_array_foreach(json_object_get(capture->meta, "notes"), i, item) {
		print_text("note: ", json_string_value(item), out);
		fputc('\n', out);
	}
}
