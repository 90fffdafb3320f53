#include "witness/diff/verdict.h"

#include <math.h>
#include <stdarg.h>

#include "common/text.h"
#include "witness/diff/diff.h"
#include "witness/diff/fields.h"

#define DIFF_FORMAT 1
#define SENTENCE_MAX 2048
/* Findings rank by the part of their size that lies beyond so many standard errors. */
#define Z_OF_DOUBT 3

static const struct {
	const char *name;
	const char *stand_in; /* for "function", when no function is to blame */
	const char *subject;  /* the same in a sentence */
	const char *place;    /* follows a function's name in a sentence */
} kinds[] = {
	[CAUSE_CODE] = { "code", "", "", "" },
	[CAUSE_LIBRARY] = { "library", "", "", " (library code, for no one caller)" },
	[CAUSE_KERNEL] = { "kernel", "[kernel]", "The kernel's work on page faults and interrupts",
			   " (in the kernel)" },
	[CAUSE_GC] = { "gc", "[garbage collector]", "Garbage collection", " (in garbage collection)" },
	[CAUSE_JIT] = { "jit", "[JIT compiler]", "JIT compilation", " (in JIT compilation)" },
	[CAUSE_OVERALL] = { "overall", WHOLE_PROGRAM, "", "" },
};

/* Paths and the reasons in capture.json come here as they were given. */
__attribute__((format(printf, 1, 0))) static json_t *clean_sentence(const char *format, va_list arguments)
{
	char raw[SENTENCE_MAX], clean[SENTENCE_MAX];

	vsnprintf(raw, sizeof(raw), format, arguments);
	return json_stringn(clean, text_clean(clean, sizeof(clean), raw, strlen(raw)));
}

static void append(struct verdict *verdict, json_t *array, json_t *item)
{
	verdict->failed |= json_array_append_new(array, item) < 0;
}

void verdict_start(struct verdict *verdict)
{
	*verdict = (struct verdict){ json_array(), json_array(), json_array(), json_array(), json_array() };
}

void verdict_free(struct verdict *verdict)
{
	json_decref(verdict->findings);
	json_decref(verdict->withdrawn);
	json_decref(verdict->compared);
	json_decref(verdict->skipped);
	json_decref(verdict->notes);
}

void verdict_skip(struct verdict *verdict, const char *axis, const char *format, ...)
{
	char name[PROFILE_STRING_MAX + 1];
	va_list arguments;
	const json_t *known;
	size_t i;

	text_clean(name, sizeof(name), axis, strlen(axis));
	json_array_foreach(verdict->skipped, i, known)
		if (equals(text_at(known, "axis"), name))
			return;
	va_start(arguments, format);
	verdict->failed |=
		json_array_insert_new(
			verdict->skipped, equals(axis, "cpu") ? 0 : json_array_size(verdict->skipped),
			json_pack("{ss so}", "axis", name, "reason", clean_sentence(format, arguments))) < 0;
	va_end(arguments);
}

void verdict_note(struct verdict *verdict, const char *format, ...)
{
	va_list arguments;
	size_t i;
	json_t *known;

	va_start(arguments, format);
	auto_json json_t *note = clean_sentence(format, arguments);
	va_end(arguments);

	json_array_foreach(verdict->notes, i, known)
		if (json_equal(known, note))
			return;
	append(verdict, verdict->notes, json_incref(note));
}

void verdict_doubt(struct verdict *verdict)
{
	verdict->doubt =
		verdict->doubt ?: json_array_get(verdict->notes, json_array_size(verdict->notes) - 1);
}

static json_t *summarize(const struct measure *measure, const struct cause *cause, const char *function,
			 const char *via)
{
	double base = cause->share[BASE], head = cause->share[HEAD];
	const char *verb = cause->z > 0 ? "grew" : "fell";
	bool named = cause->blame.function != NO_FRAME;

	if (cause->kind == CAUSE_OVERALL)
		return json_sprintf("The same work took %.0f%% %s %s, spread over the whole program.",
				    100 * fabs(head / base - 1), head > base ? "more" : "less",
				    measure->label);
	if (cause->blame.only_call)
		return json_sprintf("Calls from %s to %s %s from %.1f%% to %.1f%% of %s.", function, via,
				    verb, 100 * base, 100 * head, measure->label);
	via = named ? via : NULL;
	return json_sprintf("%s%s %s from %.1f%% to %.1f%% of %s%s%s.",
			    named ? function : kinds[cause->kind].subject,
			    named ? kinds[cause->kind].place : "", verb, 100 * base, 100 * head,
			    measure->label, via ? ", in calls to " : "", via ?: "");
}

/* Folded text from py-spy and its kin has "function (file.py)". */
static json_t *file_of(const char *function, const struct source *source)
{
	const char *open = strstr(function, " (");

	if (source->file[0])
		return json_string(source->file);
	if (open && ends_with(open, ")") && strchr(open, '.'))
		return json_stringn(open + 2, strlen(open) - 3);
	return json_null();
}

json_t *verdict_place(const struct table *table, struct blame blame, const char *stand_in)
{
	const char *function = blame.function == NO_FRAME ? stand_in : table_name(table, blame.function);
	struct source source = { "" };

	if (blame.function != NO_FRAME && table_find_source(table, blame.function, blame.via, &source) < 0)
		return NULL;
	return json_pack("{ss ss? so so}", "function", function, "via",
			 blame.via == NO_FRAME ? NULL : table_name(table, blame.via), "file",
			 file_of(function, &source), "line",
			 source.line ? json_integer(source.line) : json_null());
}

static json_t *describe(const struct measure *measure, const struct table *table, const struct cause *cause)
{
	auto_json json_t *finding = verdict_place(table, cause->blame, kinds[cause->kind].stand_in);
	const char *via = json_string_value(json_object_get(finding, "via"));
	double change = cause->share[HEAD] - cause->share[BASE];
	json_t *facts = json_pack(
		"{ss ss ss ss ss sb sf sf s[ff] sf so s[]}", "axis", measure->axis, "type", measure->type,
		"kind", kinds[cause->kind].name, "direction", cause->z > 0 ? "regressed" : "improved",
		"scope", cause->blame.only_call ? "call" : "function", "confirmed",
		cause->standing == STANDING_CONFIRMED, "base_share", cause->share[BASE], "head_share",
		cause->share[HEAD], "interval", change - cause->margin, change + cause->margin, "z", cause->z,
		"summary", summarize(measure, cause, text_at(finding, "function"), via), "evidence");

	return json_object_update_new(finding, facts) < 0 ? NULL : take_pointer(finding);
}

static bool is_regression(const json_t *finding)
{
	return equals(text_at(finding, "direction"), "regressed");
}

/* Growth in a library or the runtime is often the wake of a change in first-party code, and counts less. */
static double weight_of(const json_t *finding)
{
	double size = fabs(number_at(finding, "head_share") - number_at(finding, "base_share")) *
		      (1 - Z_OF_DOUBT / MAX(fabs(number_at(finding, "z")), Z_OF_DOUBT + 0.1));

	return equals(text_at(finding, "kind"), kinds[CAUSE_CODE].name) ? size : size / 4;
}

static bool comes_before(const json_t *a, const json_t *b)
{
	int order = is_regression(a) - is_regression(b)
			    ?: json_is_true(json_object_get(a, "confirmed")) -
				       json_is_true(json_object_get(b, "confirmed"));

	return order ? order > 0 : weight_of(a) > weight_of(b);
}

/* The sample types of an axis often show the same cause, which is listed once. */
static bool is_same_cause(const json_t *a, const json_t *b)
{
	static const char *const keys[] = { "axis", "kind", "direction", "function" };

	for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
		if (!json_equal(json_object_get(a, keys[i]), json_object_get(b, keys[i])))
			return false;
	return true;
}

static int insert_finding(json_t *findings, json_t *finding)
{
	size_t at = 0;

	for (; at < json_array_size(findings) && !comes_before(finding, json_array_get(findings, at)); at++)
		if (is_same_cause(finding, json_array_get(findings, at)))
			return 0;
	for (size_t later = json_array_size(findings); later-- > at;)
		if (is_same_cause(finding, json_array_get(findings, later)))
			json_array_remove(findings, later);
	return json_array_insert(findings, at, finding);
}

static json_t *describe_side(const struct table *table, enum side side)
{
	double total = 0;
	int count = 0;

	for (const struct run *run = table->runs; run < table->runs + table->run_count; run++) {
		count += run->side == side;
		total += run->side == side ? run->total : 0;
	}
	return json_pack("{si sI sf}", "runs", count, "samples", (json_int_t)llround(table->samples[side]),
			 "total", total);
}

void verdict_add_outcome(struct verdict *verdict, const struct measure *measure, const struct table *table,
			 const struct outcome *outcome)
{
	vec_for_each(cause, &outcome->causes) {
		auto_json json_t *finding = describe(measure, table, cause);
		json_t *list = cause->standing == STANDING_WITHDRAWN ? verdict->withdrawn : verdict->findings;

		verdict->failed |= !finding || insert_finding(list, finding) < 0;
	}
	append(verdict, verdict->compared,
	       json_pack("{ss ss ss ss so so sf sf sf so}", "axis", measure->axis, "type", measure->type,
			 "unit", measure->unit, "label", measure->label, "base", describe_side(table, BASE),
			 "head", describe_side(table, HEAD), "detectable", outcome->detectable,
			 "largest_share", outcome->largest_share, "detectable_in_largest",
			 outcome->detectable_in_largest, "detectable_in_total",
			 outcome->detectable_in_total > 0 ? json_real(outcome->detectable_in_total)
							  : json_null()));
}

static json_t *announce_finding(const json_t *findings)
{
	const json_t *first = json_array_get(findings, 0);
	const char *summary = text_at(first, "summary");

	return json_sprintf("%s%s: %s", is_regression(first) ? "Regressed" : "Improved",
			    json_is_true(json_object_get(first, "confirmed")) ? "" : " (unconfirmed)",
			    summary);
}

static json_t *announce_no_change(const json_t *measure)
{
	if (json_object_get(measure, "per"))
		return json_sprintf("Unchanged: No amount per %s moved beyond noise.",
				    text_at(measure, "per"));
	return json_sprintf(
		"Unchanged: No function moved beyond noise; the smallest change that would have shown is %.1f points of %s, and more in a large function.",
		100 * number_at(measure, "detectable"), text_at(measure, "label"));
}

static json_t *announce_doubt(const struct verdict *verdict)
{
	const json_t *skip = json_array_get(verdict->skipped, 0);

	if (verdict->doubt)
		return json_sprintf("Inconclusive: %s", json_string_value(verdict->doubt));
	if (!skip)
		return json_string("Inconclusive: Nothing was measured.");
	return json_sprintf("Inconclusive: %s was not compared: %s.", text_at(skip, "axis"),
			    text_at(skip, "reason"));
}

json_t *verdict_finish(struct verdict *verdict)
{
	const json_t *first = json_array_get(verdict->findings, 0);
	const json_t *main_measure = json_array_get(verdict->compared, 0);
	const char *word = first ? text_at(first, "direction") : "unchanged";
	json_t *headline, *detectable = NULL;

	if (verdict->failed)
		return NULL;
	if (first) {
		headline = announce_finding(verdict->findings);
	} else if (verdict->doubt || !main_measure ||
		   (verdict->needs_cpu && !equals(text_at(main_measure, "axis"), "cpu"))) {
		word = "inconclusive";
		headline = announce_doubt(verdict);
	} else {
		detectable = json_object_get(main_measure, "detectable");
		headline = announce_no_change(main_measure);
	}
	return json_pack("{si ss so sO? sO sO sO sO sO}", "format", DIFF_FORMAT, "verdict", word, "headline",
			 headline, "detectable", detectable, "findings", verdict->findings, "withdrawn",
			 verdict->withdrawn, "compared", verdict->compared, "skipped", verdict->skipped,
			 "notes", verdict->notes);
}

json_t *diff_inconclusive(const char *reason)
{
	auto_release(verdict_free) struct verdict verdict;

	verdict_start(&verdict);
	verdict_note(&verdict, "%s", reason);
	verdict_doubt(&verdict);
	return verdict_finish(&verdict);
}

bool diff_is_regression(const json_t *diff)
{
	return equals(text_at(diff, "verdict"), "regressed");
}
