/* The verdict for people. It is made from the JSON alone, which may have come from a hub. */
#include <ctype.h>

#include "common/text.h"
#include "witness/diff/diff.h"
#include "witness/diff/fields.h"
#include "witness/formats/quantity.h"

#define TEXT_MAX (3 * PROFILE_STRING_MAX)

struct printer {
	FILE *out;
	bool markdown;
};

static double points_at(const json_t *object, const char *key)
{
	return 100 * number_at(object, key);
}

/* Markdown obeys no punctuation that is escaped. Links and mentions are made later, and need breaking. */
static void put_markdown(FILE *out, const char *text)
{
	for (const char *at = text; *at; at++) {
		bool links = *at == '@' || (*at == '#' && isdigit((unsigned char)at[1])) ||
			     starts_with(at, "://") ||
			     (*at == '.' && at - text >= 3 && starts_with(at - 3, "www"));

		if (*at == '<' || *at == '>' || *at == '&')
			fputs(*at == '<' ? "&lt;" : *at == '>' ? "&gt;" : "&amp;", out);
		else
			fprintf(out, "%s%c%s", strchr("\\`*_[]|~#!$", *at) ? "\\" : "", *at,
				links ? "&#8203;" : "");
	}
}

static void put(const struct printer *printer, const char *before, const json_t *text, const char *after)
{
	char clean[TEXT_MAX];

	if (!json_is_string(text))
		return;
	text_clean(clean, sizeof(clean), json_string_value(text), json_string_length(text));
	fputs(before, printer->out);
	if (printer->markdown)
		put_markdown(printer->out, clean);
	else
		fputs(clean, printer->out);
	fputs(after, printer->out);
}

static void put_source(const struct printer *printer, const char *before, const json_t *finding)
{
	json_int_t line = json_integer_value(json_object_get(finding, "line"));
	const json_t *file = json_object_get(finding, "file");

	put(printer, before, file, "");
	if (line && json_is_string(file))
		fprintf(printer->out, ":%lld", line);
}

static void put_change(const struct printer *printer, const json_t *finding)
{
	const json_t *interval = json_object_get(finding, "interval");

	fprintf(printer->out, "%+.1f points (%+.1f to %+.1f)",
		points_at(finding, "head_share") - points_at(finding, "base_share"),
		100 * json_number_value(json_array_get(interval, 0)),
		100 * json_number_value(json_array_get(interval, 1)));
}

static const char *standing(const json_t *finding)
{
	return json_is_true(json_object_get(finding, "confirmed")) ? "confirmed" : "unconfirmed";
}

static bool is_call(const json_t *finding)
{
	return equals(text_at(finding, "scope"), "call");
}

static bool is_amount(const json_t *finding_or_measure)
{
	return json_object_get(finding_or_measure, "per");
}

static void put_amount(const struct printer *printer, const json_t *finding, double amount, const char *after)
{
	fprintf(printer->out, "%s%s", quantity_of_real(amount, text_at(finding, "unit")).text, after);
}

/* The base, the head and the change. */
static void put_sides(const struct printer *printer, const json_t *finding, const char *between,
		      const char *after)
{
	const json_t *interval = json_object_get(finding, "amount_interval");

	if (!is_amount(finding)) {
		fprintf(printer->out, "%.1f%%%s%.1f%%%s", points_at(finding, "base_share"), between,
			points_at(finding, "head_share"), after);
		return put_change(printer, finding);
	}
	put_amount(printer, finding, number_at(finding, "base_amount"), between);
	put_amount(printer, finding, number_at(finding, "head_amount"), after);
	put(printer, "", json_object_get(finding, "label"), " per ");
	put(printer, "", json_object_get(finding, "per"), " (a change of ");
	put_amount(printer, finding, json_number_value(json_array_get(interval, 0)), " to ");
	put_amount(printer, finding, json_number_value(json_array_get(interval, 1)), ")");
}

static void put_evidence(const struct printer *printer, const char *before, const json_t *finding)
{
	const json_t *evidence;
	size_t i;

	json_array_foreach(json_object_get(finding, "evidence"), i, evidence) {
		put(printer, before, json_object_get(evidence, "axis"), ": ");
		put(printer, "", json_object_get(evidence, "summary"), "\n");
	}
}

static void print_finding_lines(const struct printer *printer, const json_t *finding, size_t number)
{
	fprintf(printer->out, "\n%2zu. ", number);
	put(printer, "", json_object_get(finding, "function"), "");
	put(printer, " -> ", json_object_get(finding, "via"), "");
	put_source(printer, "\n    at ", finding);
	put(printer, "\n    ", json_object_get(finding, "axis"), " ");
	put(printer, "", json_object_get(finding, "direction"),
	    is_call(finding) ? " in these calls: " : ": ");
	put_sides(printer, finding, " to ", ", ");
	fprintf(printer->out, ", %s\n", standing(finding));
	put_evidence(printer, "    also on ", finding);
}

static void print_finding_row(const struct printer *printer, const json_t *finding, size_t number)
{
	if (number == 1)
		fputs("\n| Function | Via | Source | Axis | Base | Head | Change (95% interval) | Status |\n"
		      "|---|---|---|---|--:|--:|--:|---|\n",
		      printer->out);
	put(printer, "| ", json_object_get(finding, "function"), " | ");
	put(printer, "", json_object_get(finding, "via"), "");
	fputs(" | ", printer->out);
	put_source(printer, "", finding);
	put(printer, " | ", json_object_get(finding, "axis"), " | ");
	put_sides(printer, finding, " | ", " | ");
	put(printer, " | ", json_object_get(finding, "direction"), ", ");
	fprintf(printer->out, "%s |\n", standing(finding));
}

static void put_side(const struct printer *printer, const json_t *measure, const char *name)
{
	const json_t *side = json_object_get(measure, name);
	json_int_t runs = json_integer_value(json_object_get(side, "runs"));

	fprintf(printer->out, "%lld samples in %lld %s run%s",
		json_integer_value(json_object_get(side, "samples")), runs, name, runs == 1 ? "" : "s");
}

static void print_compared(const struct printer *printer, const json_t *measure)
{
	put(printer, "- Compared ", json_object_get(measure, "label"), ": ");
	put_side(printer, measure, "base");
	fputs(", ", printer->out);
	put_side(printer, measure, "head");
	fprintf(printer->out, ". A small function shows from %.1f points", points_at(measure, "detectable"));
	if (points_at(measure, "largest_share") > 1 && points_at(measure, "largest_share") < 50 &&
	    points_at(measure, "detectable_in_largest") < 100)
		fprintf(printer->out, ", the largest (%.0f%%) from %.0f", points_at(measure, "largest_share"),
			points_at(measure, "detectable_in_largest"));
	if (points_at(measure, "detectable_in_total") > 0)
		fprintf(printer->out, ", and the total from %.0f%%",
			points_at(measure, "detectable_in_total"));
	fputs(".\n", printer->out);
}

/* Measures come in the order of their axes. */
static void print_compared_amounts(const struct printer *printer, const json_t *compared)
{
	const json_t *measure, *last = NULL;
	size_t i;

	json_array_foreach(compared, i, measure) {
		if (!is_amount(measure))
			continue;
		if (!last)
			put(printer, "- Compared amounts per ", json_object_get(measure, "per"), ": ");
		if (!last || !equals(text_at(last, "axis"), text_at(measure, "axis")))
			put(printer, last ? ", " : "", json_object_get(measure, "axis"), "");
		last = measure;
	}
	fputs(last ? ".\n" : "", printer->out);
}

static bool is_in_headline(const json_t *diff, const json_t *text)
{
	return json_is_string(text) && strstr(text_at(diff, "headline"), json_string_value(text));
}

static void print_remarks(const struct printer *printer, const json_t *diff, bool unconfirmed)
{
	const json_t *item;
	size_t i;

	if (unconfirmed)
		fputs("- To confirm or withdraw a finding, add a second capture of the new version.\n",
		      printer->out);
	json_array_foreach(json_object_get(diff, "withdrawn"), i, item)
		put(printer, "- Withdrawn, as another capture of the new version does not show it: ",
		    json_object_get(item, "summary"), "\n");
	json_array_foreach(json_object_get(diff, "compared"), i, item)
		if (!is_amount(item))
			print_compared(printer, item);
	print_compared_amounts(printer, json_object_get(diff, "compared"));
	json_array_foreach(json_object_get(diff, "skipped"), i, item) {
		if (i == 0 && is_in_headline(diff, json_object_get(item, "reason")))
			continue;
		put(printer, "- Skipped ", json_object_get(item, "axis"), ": ");
		put(printer, "", json_object_get(item, "reason"), ".\n");
	}
	json_array_foreach(json_object_get(diff, "notes"), i, item)
		if (!is_in_headline(diff, item))
			put(printer, "- ", item, "\n");
}

static void print_diff(const struct printer *printer, const json_t *diff)
{
	const json_t *finding;
	bool unconfirmed = false;
	size_t i;

	put(printer, printer->markdown ? "**" : "", json_object_get(diff, "headline"),
	    printer->markdown ? "**\n" : "\n");
	json_array_foreach(json_object_get(diff, "findings"), i, finding) {
		(printer->markdown ? print_finding_row : print_finding_lines)(printer, finding, i + 1);
		unconfirmed |= !json_is_true(json_object_get(finding, "confirmed"));
	}
	if (printer->markdown || json_array_size(json_object_get(diff, "compared")))
		fputc('\n', printer->out);
	json_array_foreach(json_object_get(diff, "findings"), i, finding)
		if (printer->markdown)
			put_evidence(printer, "- Also on ", finding);
	print_remarks(printer, diff, unconfirmed);
}

void diff_print_text(const json_t *diff, FILE *out)
{
	print_diff(&(struct printer){ out, false }, diff);
}

void diff_print_markdown(const json_t *diff, FILE *out)
{
	print_diff(&(struct printer){ out, true }, diff);
}
