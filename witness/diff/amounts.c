#include "witness/diff/amounts.h"

#include "witness/diff/inputs.h"
#include "witness/diff/owners.h"
#include "witness/diff/shift.h"
#include "witness/diff/sites.h"
#include "witness/diff/stories.h"
#include "witness/diff/totals.h"
#include "witness/diff/work.h"
#include "witness/formats/batches.h"
#include "witness/formats/quantity.h"

/* Memory that is in use when a window closes looks kept, however short the window. */
#define LEAK_BYTES_MIN (512.0 * KIB)
#define RSS_GROWTH_PER_SEC_MIN (16.0 * KIB)
#define SMALLEST_PAGE (4.0 * KIB)
/* Above this many cores in use, most CPU time goes to the traffic and not to timers. */
#define BUSY_CORES 0.5
/* The part of the false alarms that is allowed to the cost per message. */
#define ALARMS_FOR_COST 0.3
#define CPU_FLOOR_PER_SEC (5.0 * NS_PER_MS)

struct survey {
	const struct amounts_job *job;
	struct verdict *verdict;
	struct error *error;
	enum work_unit unit;
	struct amount *work; /* by capture */
	struct clues clues;
};

static void survey_free(struct survey *survey)
{
	free(survey->work);
	clues_free(&survey->clues);
}

static bool has_amounts(const struct capture *capture, enum axis axis)
{
	const struct profile *profile = complete_profile(capture, axis_names[axis]);

	for (size_t i = 0; i < behaviour_count; i++)
		if (behaviours[i].axis == axis && profile_find_type(profile, behaviours[i].type) < 0)
			return false;
	return number_at(axis_meta(capture, axis_names[axis]), "coverage") > 0 &&
	       (batches_split(profile) || !profile_sample_count(profile));
}

bool amounts_cover(const struct diff_input *input, const char *name)
{
	int axis = axis_from_name(name);

	if (axis < 0 || axis == AXIS_CPU)
		return false;
	for (size_t i = 0; i < capture_count(input); i++) {
		const struct capture *capture = capture_at(input, i);

		if (duration_of(capture) <= 0 ||
		    (complete_profile(capture, name) && !has_amounts(capture, axis)))
			return false;
	}
	return true;
}

/* How much faster the RSS grows in the first head than the bases and the load account for, or 0. */
static double rss_growth(const struct survey *survey)
{
	const struct diff_input *input = survey->job->input;
	const struct amount *head = &survey->work[input->base_count];
	double slope = gauge_of(input->head[0], "rss_bytes_per_sec"), usual = 0;

	for (size_t i = 0; i < input->base_count; i++) {
		double load = head->work / head->duration_sec /
			      (survey->work[i].work / survey->work[i].duration_sec);

		usual = MAX(usual, gauge_of(input->base[i], "rss_bytes_per_sec") * MAX(load, 1));
	}
	if (slope < 2 * usual ||
	    slope - usual < MAX(RSS_GROWTH_PER_SEC_MIN, LEAK_BYTES_MIN / head->duration_sec))
		return 0;
	return slope - usual;
}

static const char *trend_of(const struct movement *change)
{
	if (change->z > 0)
		return change->per_work[BASE] > 0 ? "more" : "new";
	return change->per_work[HEAD] > 0 ? "less" : "gone";
}

static json_t *summarize(const json_t *finding)
{
	const char *function = text_at(finding, "function"), *trend = text_at(finding, "trend");
	const char *label = text_at(finding, "label"), *per = text_at(finding, "per");
	struct quantity base = quantity_of_real(number_at(finding, "base_amount"), text_at(finding, "unit"));
	struct quantity head = quantity_of_real(number_at(finding, "head_amount"), text_at(finding, "unit"));
	double growth = number_at(finding, "rss_bytes_per_sec");

	if (equals(function, WHOLE_PROGRAM))
		function = "the program as a whole";
	if (growth > 0)
		return json_sprintf(
			"Memory seems to leak in %s: the RSS grows by %s a second, and %s there went from %s to %s per %s.",
			function, quantity_of_real(growth, "bytes").text, label, base.text, head.text, per);
	if (equals(trend, "new"))
		return json_sprintf("New in %s: %s, %s per %s.", function, label, head.text, per);
	if (equals(trend, "gone"))
		return json_sprintf("Gone from %s: %s, %s per %s before.", function, label, base.text, per);
	return json_sprintf("In %s, %s %s from %s to %s per %s.", function, label,
			    equals(trend, "more") ? "grew" : "fell", base.text, head.text, per);
}

static json_t *describe(const struct survey *survey, const struct behaviour *behaviour,
			const struct table *table, const struct site_change *site, double leak_per_sec)
{
	auto_json json_t *finding = verdict_place(table, site->blame, WHOLE_PROGRAM);
	const struct movement *change = &site->change;
	const struct act *act = &site->act;
	double gap = change->per_work[HEAD] - change->per_work[BASE];
	/* clang-format off */
	json_t *facts = json_pack("{ss ss ss ss sb sf ss ss? ss? so ss ss sf sf s[ff] so* s[]}",
		"axis", axis_names[behaviour->axis],
		"type", behaviour->type,
		"kind", site->blame.function == NO_FRAME ? "overall" : "code",
		"direction", change->z > 0 ? "regressed" : "improved",
		"confirmed", site->standing == STANDING_CONFIRMED,
		"z", change->z,
		"trend", trend_of(change),
		"behaviour", act->name[0] ? act->name : NULL,
		"errno", act->error[0] ? act->error : NULL,
		"label", json_sprintf("%s%s%s%s%s", act->name, act->name[0] ? " " : "", act->error, act->error[0] ? " " : "", behaviour->label),
		"unit", behaviour->unit,
		"per", work_unit_names[survey->unit],
		"base_amount", change->per_work[BASE],
		"head_amount", change->per_work[HEAD],
		"amount_interval", gap - change->margin, gap + change->margin,
		"rss_bytes_per_sec", leak_per_sec > 0 ? json_real(leak_per_sec) : NULL,
		"evidence");
	/* clang-format on */

	if (json_object_update_new(finding, facts) < 0 ||
	    json_object_set_new(finding, "summary", summarize(finding)) < 0)
		return NULL;
	return take_pointer(finding);
}

static int add_clue(struct survey *survey, const struct behaviour *behaviour, const struct table *table,
		    const struct site_change *site, double leak_per_sec)
{
	auto_json json_t *path = json_array();

	vec_for_each(frame, &site->path)
		if (json_array_append_new(path, json_string(table_name(table, *frame))) < 0)
			return -ENOMEM;
	return clues_add(&survey->clues,
			 (struct clue){ describe(survey, behaviour, table, site, leak_per_sec),
					take_pointer(path),
					!site->is_certain  ? RANK_ASIDE
					: leak_per_sec > 0 ? RANK_LEAK
							   : site->act.rank,
					site->weight, site->standing == STANDING_WITHDRAWN });
}

static int add_compared(struct survey *survey, const struct behaviour *behaviour, const struct series *series,
			double floor_per_sec)
{
	struct movement change = amount_compare(series);
	json_t *measure =
		json_pack("{ss ss ss ss ss sf sf sf}", "axis", axis_names[behaviour->axis], "type",
			  behaviour->type, "unit", behaviour->unit, "label", behaviour->label, "per",
			  work_unit_names[survey->unit], "base_amount", change.per_work[BASE], "head_amount",
			  change.per_work[HEAD], "floor_per_sec", floor_per_sec);

	return json_array_append_new(survey->verdict->compared, measure) < 0 ? -ENOMEM : 0;
}

/* A page is touched for the first time when memory grows, so faults place a leak that `inuse` cannot. */
static int search_behaviour(struct survey *survey, struct site_search *search)
{
	auto_release(site_changes_free) struct site_changes changes = {};
	const struct behaviour *behaviour = search->behaviour;
	bool seeks_leak = behaviour->axis == AXIS_FAULT && !(survey->job->axes & AXIS_BIT(AXIS_INUSE));
	double growth = seeks_leak ? rss_growth(survey) : 0;
	bool placed = false;

	if (behaviour->axis == AXIS_INUSE)
		search->floor_per_sec = MAX(search->floor_per_sec,
					    LEAK_BYTES_MIN / search->runs[search->first_head].duration_sec);
	if (growth > 0)
		search->floor_per_sec = MIN(search->floor_per_sec, growth / SMALLEST_PAGE / 4);
	if (sites_search(search, &changes) < 0)
		return -ENOMEM;
	vec_for_each(site, &changes) {
		bool leaks = growth > 0 && site->is_certain && site->change.z > 0;

		placed |= leaks;
		if ((leaks || growth == 0 || fabs(site->change.excess_per_sec) >= behaviour->floor_per_sec) &&
		    add_clue(survey, behaviour, search->table, site, leaks ? growth : 0) < 0)
			return -ENOMEM;
	}
	if (growth > 0 && !placed)
		verdict_note(
			survey->verdict,
			"The RSS grows by %s a second more in the head, and page faults do not show where.",
			quantity_of_real(growth, "bytes").text);
	return 0;
}

static int compare_behaviour(struct survey *survey, const struct behaviour *behaviour)
{
	const struct diff_input *input = survey->job->input;
	const char *axis = axis_names[behaviour->axis];
	auto_free struct run *runs = calloc(capture_count(input), sizeof(*runs));
	auto_free struct amount *amounts = calloc(capture_count(input), sizeof(*amounts));
	auto_release(table_free) struct table table = { runs };
	struct site_search search = { &table,
				      behaviour,
				      amounts,
				      0,
				      behaviour->floor_per_sec,
				      survey->job->false_alarm_rate * (1 - ALARMS_FOR_COST) /
					      behaviour_count };

	if (!runs || !amounts)
		return -ENOMEM;
	for (size_t i = 0; i < capture_count(input); i++) {
		const struct capture *capture = capture_at(input, i);
		const struct profile *profile = complete_profile(capture, axis);

		if (!profile)
			continue;
		amounts[table.run_count] = survey->work[i];
		amounts[table.run_count].coverage = number_at(axis_meta(capture, axis), "coverage");
		runs[table.run_count++] = (struct run){ profile, profile_find_type(profile, behaviour->type),
							side_at(input, i), 1, duration_of(capture) };
		search.first_head += side_at(input, i) == BASE;
	}

	int result = table_build(&table, survey->job->rules, survey->error) ?: MIN(owners_assign(&table), 0);
	struct series totals = { amounts, search.first_head, table.run_count, &behaviour->habit };

	for (size_t i = 0; i < table.run_count; i++)
		amounts[i].total = runs[i].total;
	return result ?: search_behaviour(survey, &search) ?: add_compared(survey, behaviour, &totals, search.floor_per_sec);
}

/*
 * A busy server does less for each message when more come at once, but its CPU time does fall with the
 * load. If it stays up while the messages fall, each has become dearer.
 */
static int compare_cost_per_message(struct survey *survey)
{
	const struct diff_input *input = survey->job->input;
	struct behaviour cost = { AXIS_CPU,   RANK_COST_PER_MESSAGE,
				  "cpu",      "nanoseconds",
				  "CPU time", .habit = { NOISE_OF_TOTALS, { 0, 1 } } };
	struct series series = { survey->work, input->base_count, capture_count(input), &cost.habit };
	bool busy = true;

	for (size_t i = 0; i < capture_count(input); i++) {
		double cpu_sec = gauge_of(capture_at(input, i), "cpu_sec");

		if (cpu_sec <= 0)
			return 0;
		survey->work[i].total = cpu_sec * NS_PER_SEC;
		survey->work[i].coverage = 1;
		busy &= cpu_sec >= BUSY_CORES * survey->work[i].duration_sec;
	}

	struct site_change site = { { "", "", cost.rank },
				    { NO_FRAME, NO_FRAME },
				    amount_compare(&series),
				    .weight = WEIGHT_OF_SHARES,
				    .is_certain = true };

	if (busy && site.change.per_work[HEAD] > site.change.per_work[BASE]) {
		cost.habit.load_powers[0] = 0.5;
		site.change = amount_compare(&series);
	}
	if (add_compared(survey, &cost, &series, CPU_FLOOR_PER_SEC) < 0)
		return -ENOMEM;
	if (fabs(site.change.z) < shift_threshold(survey->job->false_alarm_rate * ALARMS_FOR_COST) ||
	    fabs(site.change.excess_per_sec) < CPU_FLOOR_PER_SEC)
		return 0;
	site.standing = amount_standing(&series, &site.change);
	return add_clue(survey, &cost, NULL, &site, 0);
}

int amounts_compare(const struct amounts_job *job, struct verdict *verdict, struct error *error)
{
	auto_release(survey_free) struct survey survey = {
		job, verdict, error, .work = calloc(capture_count(job->input), sizeof(struct amount))
	};
	int result = 0;

	if (!survey.work)
		return -ENOMEM;
	survey.unit = work_measure(job->input, job->same_work, survey.work);
	for (size_t i = 0; result == 0 && i < behaviour_count; i++) {
		struct behaviour behaviour = behaviours[i];

		/* The same work is the same load, however long it took. */
		if (survey.unit == WORK_RUN)
			behaviour.habit.load_powers[0] = behaviour.habit.load_powers[1] = 1;
		if (job->axes & AXIS_BIT(behaviour.axis))
			result = compare_behaviour(&survey, &behaviour);
	}
	if (result == 0 && survey.unit == WORK_MESSAGE)
		result = compare_cost_per_message(&survey);
	return result ?: stories_tell(verdict, &survey.clues);
}
