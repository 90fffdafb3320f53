/* Decides what can be compared with what, and puts each such measure through the search. */
#include "witness/diff/diff.h"

#include <math.h>

#include "common/text.h"
#include "witness/diff/amounts.h"
#include "witness/diff/caveats.h"
#include "witness/diff/inputs.h"
#include "witness/diff/owners.h"
#include "witness/diff/sample_size.h"

/* For the whole verdict, however many measures it has. */
#define FALSE_ALARM_RATE 0.01
/* With fewer on a side, not even a glaring difference is reported. */
#define SAMPLES_MIN 50
#define SAMPLES_ADVISED 1000
#define LABEL_MAX 128

static const char *const side_names[SIDE_COUNT] = { "base", "head" };

/* A measure, and the runs that have it. */
struct plan {
	struct measure measure;
	char label[LABEL_MAX];
	bool mixed_units; /* shares compare, and totals do not */
	vec_of(struct run) runs;
};

struct comparison {
	const struct diff_input *input;
	struct origin_rules *rules;
	struct verdict verdict;
	struct intern axes;
	vec_of(struct plan) plans;
	unsigned by_amount; /* the axes that are not compared by shares */
	bool unrelated;
	enum load load;
	struct error *error;
};

static void comparison_free(struct comparison *comparison)
{
	vec_for_each(plan, &comparison->plans)
		vec_free(&plan->runs);
	vec_free(&comparison->plans);
	intern_free(&comparison->axes);
	verdict_free(&comparison->verdict);
	origin_rules_free(comparison->rules);
}

static json_int_t exit_status(const struct capture *capture)
{
	return json_integer_value(json_object_get(json_object_get(capture->meta, "target"), "exit_status"));
}

/* Commands that ran to their end, and ended alike. */
static bool did_same_work(const struct diff_input *input)
{
	for (size_t i = 0; i < capture_count(input); i++) {
		const struct capture *capture = capture_at(input, i);

		if (!equals(text_at(json_object_get(capture->meta, "target"), "kind"), "command") ||
		    !equals(text_at(capture->meta, "ended"), "exited") ||
		    exit_status(capture) != exit_status(input->base[0]))
			return false;
	}
	return true;
}

/* Says why each capture that lacks the axis is left out. Returns whether both sides still have it. */
static bool check_axis(struct comparison *comparison, const char *axis)
{
	const struct diff_input *input = comparison->input;
	bool has[SIDE_COUNT] = {};

	for (size_t i = 0; i < capture_count(input); i++)
		has[side_at(input, i)] |= complete_profile(capture_at(input, i), axis) != NULL;
	for (size_t i = 0; i < capture_count(input); i++) {
		const struct capture *capture = capture_at(input, i);
		const json_t *meta = axis_meta(capture, axis);
		const char *reason = text_at(meta, "reason"), *colon = reason[0] ? ": " : "";
		const char *state = meta && !equals(text_at(meta, "state"), "complete")
					    ? text_at(meta, "state")
					    : "missing";

		if (!has[side_at(input, i)]) {
			verdict_skip(&comparison->verdict, axis, "it is %s in the %s%s%s", state,
				     side_names[side_at(input, i)], colon, reason);
			return false;
		}
		if (has[BASE] && has[HEAD] && !complete_profile(capture, axis))
			verdict_note(&comparison->verdict, "%s is left out of %s, which is %s there%s%s.",
				     capture->source, axis, state, colon, reason);
	}
	return true;
}

static bool is_sample_count(const char *type)
{
	return equals(type, "samples") || equals(type, "sample");
}

static bool is_time(const char *unit)
{
	return ends_with(unit, "seconds");
}

/* A count of samples has the same shares as the time that they stand for, so either stands in for the other.
 */
static int find_type(const struct profile *profile, const struct measure *measure, bool *ret_stands_in)
{
	int type = profile_find_type(profile, measure->type);

	if (type >= 0 && equals(profile_string(profile, profile->types[type].unit), measure->unit))
		return type;
	*ret_stands_in = true;
	return equals(measure->axis, "cpu") && profile->type_count ? (int)profile->default_type : -ENOENT;
}

static int add_run(struct plan *plan, const struct capture *capture, enum side side, bool *mixed_units)
{
	const char *axis = plan->measure.axis;
	const struct profile *profile = complete_profile(capture, axis);
	int type = profile ? find_type(profile, &plan->measure, mixed_units) : -ENOENT;
	double stated = number_at(axis_meta(capture, axis), "effective_samples");
	struct run run = { profile, type, side, .duration_sec = duration_of(capture) };

	if (type < 0)
		return 0;
	return sample_size_estimate(profile, type, stated, &run.samples) ?: vec_push(&plan->runs, run);
}

static int plan_type(struct comparison *comparison, const char *axis, const struct profile *profile,
		     size_t type)
{
	const struct diff_input *input = comparison->input;
	struct measure measure = { axis, profile_string(profile, profile->types[type].name),
				   profile_string(profile, profile->types[type].unit) };

	if (vec_push(&comparison->plans, (struct plan){ measure }) < 0)
		return -ENOMEM;

	struct plan *plan = &comparison->plans.items[comparison->plans.count - 1];
	const char *label = is_sample_count(measure.type) ? axis : measure.type;

	if (equals(axis, "cpu"))
		snprintf(plan->label, LABEL_MAX, "CPU time");
	else if (strstr(label, axis) || strlen(axis) + strlen(label) + 2 > LABEL_MAX)
		text_clean(plan->label, LABEL_MAX, label, strlen(label));
	else
		snprintf(plan->label, LABEL_MAX, "%s %s", axis, label);
	for (size_t i = 0; i < capture_count(input); i++)
		if (add_run(plan, capture_at(input, i), side_at(input, i), &plan->mixed_units) < 0)
			return -ENOMEM;
	return 0;
}

static int plan_axis(struct comparison *comparison, const char *axis)
{
	const struct diff_input *input = comparison->input;
	const struct profile *profile = NULL;
	size_t known = intern_count(&comparison->axes);
	int result = intern_add(&comparison->axes, axis, strlen(axis));

	if (result < 0 || (size_t)result < known || !check_axis(comparison, axis))
		return MIN(result, 0);
	if (amounts_cover(input, axis)) {
		comparison->by_amount |= AXIS_BIT(axis_from_name(axis));
		return 0;
	}
	for (size_t i = 0; !profile; i++)
		profile = complete_profile(input->head[i], axis);
	result = 0;
	for (size_t type = 0; result == 0 && type < profile->type_count; type++)
		if (profile->type_count == 1 ||
		    !is_sample_count(profile_string(profile, profile->types[type].name)))
			result = plan_type(comparison, axis, profile, type);
	return result;
}

/* The CPU comes first: it tells the load, and without it no verdict is "unchanged". */
static int plan_all(struct comparison *comparison)
{
	for (size_t i = 0; i < capture_count(comparison->input); i++)
		comparison->verdict.needs_cpu |=
			capture_find_axis(capture_at(comparison->input, i), "cpu") != NULL;
	if (comparison->verdict.needs_cpu && plan_axis(comparison, "cpu") < 0)
		return -ENOMEM;
	for (size_t i = 0; i < capture_count(comparison->input); i++) {
		const char *axis;
		json_t *meta;

		json_object_foreach(json_object_get(capture_at(comparison->input, i)->meta, "axes"), axis,
				    meta)
			if (plan_axis(comparison, axis) < 0)
				return -ENOMEM;
	}
	return 0;
}

/* The side with fewer samples. */
struct shortage {
	enum side side;
	double samples, duration_sec;
	size_t runs;
};

static struct shortage find_shortage(const struct plan *plan)
{
	struct shortage sides[SIDE_COUNT] = { { BASE }, { HEAD } };

	vec_for_each(run, &plan->runs) {
		sides[run->side].samples += run->samples;
		sides[run->side].duration_sec += run->duration_sec;
		sides[run->side].runs++;
	}
	return sides[sides[HEAD].runs == 0 ||
		     (sides[BASE].runs && sides[HEAD].samples <= sides[BASE].samples)];
}

static void skip_for_few_samples(struct verdict *verdict, const struct plan *plan, double wanted)
{
	struct shortage shortage = find_shortage(plan);
	char advice[LABEL_MAX];

	if (shortage.samples > 0 && shortage.duration_sec > 0)
		snprintf(advice, sizeof(advice), "for about %.0f seconds",
			 ceil(shortage.duration_sec * wanted / shortage.samples));
	else if (shortage.samples > 0)
		snprintf(advice, sizeof(advice), "about %.0f times as long", ceil(wanted / shortage.samples));
	else
		snprintf(advice, sizeof(advice), "for longer, while the program is busy");
	verdict_skip(verdict, plan->measure.axis,
		     "too few samples of %s (%.0f in the %s, and about %.0f are needed): capture %s",
		     plan->label, shortage.samples, side_names[shortage.side], 100 * ceil(wanted / 100),
		     advice);
}

/* Runs without samples have no shares. */
static void drop_empty_runs(struct plan *plan)
{
	size_t kept = 0;

	vec_for_each(run, &plan->runs)
		if (run->samples > 0)
			plan->runs.items[kept++] = *run;
	plan->runs.count = kept;
}

static int compare_measure(struct comparison *comparison, struct plan *plan, double false_alarm_rate)
{
	auto_release(table_free) struct table table = { plan->runs.items, plan->runs.count };
	struct verdict *verdict = &comparison->verdict;
	const struct measure *measure = &plan->measure;
	bool on_cpu = equals(measure->axis, "cpu");
	int result = table_build(&table, comparison->rules, comparison->error) ?: owners_assign(&table);

	if (result < 0)
		return result;
	if (caveats_are_unrelated(&table)) {
		comparison->unrelated |= on_cpu;
		verdict_skip(
			verdict, measure->axis,
			"the two sides have little code in common: check that they are the same program, with the same symbols");
		return 0;
	}
	if (result > 0)
		verdict_note(verdict, "%s, so any function may be named as a cause.",
			     comparison->input->own_pattern
				     ? "Next to no code matches the pattern for first-party code"
				     : "No first-party code was recognised");

	struct conditions conditions = { .false_alarm_rate = false_alarm_rate,
					 .same_work = did_same_work(comparison->input) && !plan->mixed_units,
					 .waiting = is_time(measure->unit) && !on_cpu,
					 .broken_shift = caveats_check_stacks(verdict, measure, &table) };
	auto_vec struct outcome outcome = {};

	if (!conditions.same_work && !plan->mixed_units && on_cpu)
		comparison->load = caveats_check_load(verdict, measure, &table);
	if (!conditions.same_work && !on_cpu)
		caveats_check_amount(verdict, measure, &table);
	conditions.load = comparison->load;
	if (search_causes(&table, &conditions, &outcome) < 0)
		return -ENOMEM;
	if (outcome.samples_wanted && !outcome.causes.count)
		skip_for_few_samples(verdict, plan, outcome.samples_wanted * find_shortage(plan).samples);
	else
		verdict_add_outcome(verdict, measure, &table, &outcome);
	return 0;
}

static bool has_enough(const struct plan *plan)
{
	return find_shortage(plan).samples >= SAMPLES_MIN;
}

static bool is_empty(const struct plan *plan)
{
	vec_for_each(run, &plan->runs)
		if (run->samples > 0)
			return false;
	return true;
}

static bool is_empty_axis(const struct comparison *comparison, const char *axis)
{
	vec_for_each(plan, &comparison->plans)
		if (equals(plan->measure.axis, axis) && !is_empty(plan))
			return false;
	return true;
}

static int compare_all(struct comparison *comparison)
{
	size_t count = comparison->by_amount != 0;
	int result = 0;

	vec_for_each(plan, &comparison->plans)
		count += has_enough(plan);
	vec_for_each(plan, &comparison->plans) {
		struct shortage shortage = find_shortage(plan);

		plan->measure.label = plan->label;
		if (shortage.runs == 0) {
			verdict_skip(&comparison->verdict, plan->measure.axis, "the %s has no %s in %s",
				     side_names[shortage.side], plan->measure.type, plan->measure.unit);
		} else if (is_empty(plan)) {
			if (is_empty_axis(comparison, plan->measure.axis))
				verdict_skip(&comparison->verdict, plan->measure.axis,
					     "neither side has any samples");
		} else if (!has_enough(plan)) {
			skip_for_few_samples(&comparison->verdict, plan, SAMPLES_ADVISED);
		} else if (result == 0) {
			drop_empty_runs(plan);
			result = compare_measure(comparison, plan, FALSE_ALARM_RATE / count);
		}
	}
	if (result < 0 || !comparison->by_amount || comparison->unrelated)
		return result;
	return amounts_compare(&(struct amounts_job){ comparison->input, comparison->rules,
						      comparison->by_amount, did_same_work(comparison->input),
						      FALSE_ALARM_RATE / count },
			       &comparison->verdict, comparison->error);
}

int diff_check_pattern(const char *own_pattern, struct error *error)
{
	auto_release(origin_rules_freep) struct origin_rules *rules = NULL;

	return origin_rules_new(own_pattern, &rules, error);
}

int diff_compare(const struct diff_input *input, json_t **ret, struct error *error)
{
	auto_release(comparison_free) struct comparison comparison = { input, .error = error };

	if (!input->base_count || !input->head_count)
		return error_set(error, -EINVAL, "a comparison needs a base and a head");
	verdict_start(&comparison.verdict);

	int result = origin_rules_new(input->own_pattern, &comparison.rules, error)
			     ?: plan_all(&comparison) ?: compare_all(&comparison);
	json_t *diff = result == 0 ? verdict_finish(&comparison.verdict) : NULL;

	if (!diff)
		return result == 0 || result == -ENOMEM ? error_set(error, -ENOMEM, "out of memory") : result;
	*ret = diff;
	return 0;
}
