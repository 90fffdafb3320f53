#include "witness/formats/summary.h"

#include "common/text.h"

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

static void print_probes(const json_t *probes, FILE *out)
{
	const json_t *probe;
	size_t i;

	if (!probes)
		return;
	fprintf(out, "%lld of %lld probes attached\n",
		json_integer_value(json_object_get(probes, "attached")),
		json_integer_value(json_object_get(probes, "requested")));
	json_array_foreach(json_object_get(probes, "missing"), i, probe) {
		print_text("missing probe ", text_at(probe, "name"), out);
		print_text(": ", text_at(probe, "reason"), out);
		fputc('\n', out);
	}
}

static void print_axis(const char *name, const json_t *axis, FILE *out)
{
	const json_t *samples = json_object_get(axis, "samples");

	print_text("axis ", name, out);
	print_text(": ", text_at(axis, "state"), out);
	if (samples)
		fprintf(out, ", %lld sample%s", json_integer_value(samples),
			json_integer_value(samples) == 1 ? "" : "s");
	print_number(", ", axis, "lost", " lost", out);
	print_number(", ", axis, "truncated", " truncated", out);
	print_text(": ", text_at(axis, "reason"), out);
	fputc('\n', out);
}

void summary_print(const struct capture *capture, FILE *out)
{
	const char *name;
	json_t *item;
	size_t i;

	print_subject(capture, out);
	print_probes(json_object_get(capture->meta, "probes"), out);
	json_object_foreach(json_object_get(capture->meta, "axes"), name, item)
		print_axis(name, item, out);
	json_array_foreach(json_object_get(capture->meta, "notes"), i, item) {
		print_text("note: ", json_string_value(item), out);
		fputc('\n', out);
	}
}
