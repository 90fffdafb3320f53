#include "witness/diff/search.h"

#include <math.h>

#include "witness/diff/moved.h"
#include "witness/diff/owners.h"

#define CAUSES_MAX 12
/* Smaller changes of share are not worth anyone's time, however certain. */
#define EFFECT_MIN 0.015
#define NOISE_COMMON 0.06
#define NOISE_STACK 0.12
#define NOISE_OF_TOTALS 0.07
#define WAITING_NOISE_FACTOR 2.5
#define LOAD_NOISE_FACTOR 1.5
/* A function on this share of stacks drives the program, and its own time is idling or polling. */
#define DRIVER_SHARE 0.8
#define Z_95 1.96
/* For a question that is asked once, about a change that has been found already. */
#define Z_SUPPORT 2.0
#define SMALL_SHARE 0.01
#define DETECTABLE_MAX 0.08
#define DETECTABLE_WANTED 0.04

static const struct {
	enum realm realm;
	enum cause_kind kind;
	double common, erratic;
} runtime_realms[] = {
	{ REALM_GC, CAUSE_GC, 0.10, 0 },
	/* These come in bursts that differ for each process, however long it is watched. */
	{ REALM_JIT, CAUSE_JIT, 0, 0.02 },
	{ REALM_FAULTS, CAUSE_KERNEL, 0, 0.02 },
};

struct search {
	const struct table *table;
	const struct conditions *conditions;
	struct outcome *outcome;
	struct noise noise;
	double effect_min, noise_factor, scale_of_totals;
	double z_self, z_other;
	size_t first_head;

	struct suspects suspects;
	bool *open, *members, *neighbours; /* by stack; those of a cause that was found are not open */
	struct tally whole, part, wider;   /* `whole` is the open stacks */
};

static void search_free(struct search *search)
{
	suspects_free(&search->suspects);
	free(search->open);
	free(search->whole.samples);
}

static double change_of(const struct shift *shift)
{
	return shift->share[HEAD] - shift->share[BASE];
}

static double mean_share(const struct search *search, const struct tally *tally)
{
	return (tally_share(tally, search->table, BASE) + tally_share(tally, search->table, HEAD)) / 2;
}

static double raw_change(const struct search *search, const struct tally *tally)
{
	return tally_share(tally, search->table, HEAD) - tally_share(tally, search->table, BASE);
}

/* Head over base, for the share of the open stacks outside `part`. */
static double scale_outside(const struct search *search, const struct tally *part)
{
	const struct table *table = search->table;
	double base = tally_share(&search->whole, table, BASE) - tally_share(part, table, BASE);
	double head = tally_share(&search->whole, table, HEAD) - tally_share(part, table, HEAD);

	return MIN(base * table->samples[BASE], head * table->samples[HEAD]) < 1 ? 1 : head / base;
}

static bool has_replicate_heads(const struct search *search)
{
	return search->first_head + 1 < search->table->run_count;
}

/* The first head counts alone too, so that a finding which later heads dilute is withdrawn in words. */
static struct shift measure(const struct search *search, const struct tally *part, const struct tally *whole,
			    const struct noise *noise)
{
	struct shift pooled = shift_measure(search->table, part, whole, noise, ALL_HEADS);

	if (!has_replicate_heads(search))
		return pooled;

	struct shift first = shift_measure(search->table, part, whole, noise, search->first_head);

	return fabs(first.z) > fabs(pooled.z) ? first : pooled;
}

static bool is_drivers_own_time(const struct search *search, const struct suspect_key *key)
{
	return key->owner != NO_FRAME &&
	       (key->kind == SUSPECT_SELF || !table_is_own(search->table, key->frame)) &&
	       search->table->frames.items[key->owner].share[BASE] >= DRIVER_SHARE;
}

static bool is_large_enough(const struct search *search, const struct tally *part, const struct tally *whole,
			    const struct shift *shift, double effect_min)
{
	double change = change_of(shift) * mean_share(search, whole),
	       broken = search->conditions->broken_shift;
	bool lost_to_broken_stacks = change * broken < 0 && fabs(change) <= 1.25 * fabs(broken);

	return fabs(change) >= effect_min && change * raw_change(search, part) > 0 && !lost_to_broken_stacks;
}

/*
 * Shares cannot tell a part that grew from a rest that shrank. Between explanations that fit alike, this
 * prefers one under which the rest costs what it did, then one function to many, then a regression.
 */
static double plausibility(const struct search *search, const struct suspect *suspect,
			   const struct tally *part, const struct shift *shift)
{
	double totals = search->scale_of_totals, rest = fabs(log(scale_outside(search, part) * totals));
	double own = fabs(log(tally_share(part, search->table, HEAD) /
			      tally_share(part, search->table, BASE) * totals));

	if (search->conditions->same_work && own < rest && own < 2 * NOISE_OF_TOTALS)
		return 0;
	return 1 + 0.1 * (rest < MIN(own / 4, 0.1)) + 0.04 * (suspect->key.kind == SUSPECT_SELF) +
	       0.02 * (shift->z > 0);
}

static struct suspect *best_suspect(struct search *search)
{
	struct suspect *best = NULL;
	double best_score = 0;

	vec_for_each(suspect, &search->suspects.all) {
		struct tally part = suspects_tally(&search->suspects, suspect);
		double effect_min = search->effect_min;

		if (suspect->cleared || 2 * mean_share(search, &part) < effect_min)
			continue;

		struct shift shift = measure(search, &part, &search->whole, &search->noise);

		if (search->conditions->load != LOAD_SAME && is_drivers_own_time(search, &suspect->key))
			effect_min = 4 * EFFECT_MIN;
		if (fabs(shift.z) < (suspect->key.kind == SUSPECT_SELF ? search->z_self : search->z_other) ||
		    !is_large_enough(search, &part, &search->whole, &shift, effect_min))
			continue;

		double score = shift.evidence * plausibility(search, suspect, &part, &shift);

		if (score > best_score) {
			best = suspect;
			best_score = score;
		}
	}
	return best;
}

static void tally_marked(const struct search *search, struct tally *tally, const bool *marks)
{
	vec_for_each(stack, &search->table->stacks)
		if (marks[stack - search->table->stacks.items])
			tally_add(tally, search->table, stack, 1);
}

static double excess(const struct search *search, const struct tally *tally, double scale)
{
	return tally_share(tally, search->table, HEAD) - scale * tally_share(tally, search->table, BASE);
}

/* Whether the members' change is still there beside their neighbours, which join them if they offset much. */
static int is_real_work(struct search *search, const struct suspect_key *key)
{
	const struct table *table = search->table;

	if (moved_mark_neighbours(table, key, search->neighbours) < 0)
		return -ENOMEM;
	for (size_t i = 0; i < table->stacks.count; i++)
		search->neighbours[i] = search->members[i] || (search->neighbours[i] && search->open[i]);
	tally_clear(&search->wider, table);
	tally_marked(search, &search->wider, search->neighbours);

	double scale = scale_outside(search, &search->wider), net = excess(search, &search->wider, scale);
	double gross = excess(search, &search->part, scale), left = net / gross;
	double z = measure(search, &search->wider, &search->whole, &search->noise).z * copysign(1, gross);
	bool clear = left >= 0.75;
	bool supported = z >= (left >= 0.4 ? Z_SUPPORT : search->z_self);

	if (left <= 0 || fabs(net) < search->effect_min ||
	    !(supported || (clear && table_is_own(table, key->frame))))
		return false;
	if (!clear) {
		memcpy(search->members, search->neighbours, table->stacks.count * sizeof(bool));
		tally_clear(&search->part, table);
		tally_marked(search, &search->part, search->members);
	}
	return true;
}

struct votes {
	size_t shown, denied;
};

/* A head too short to show the change has no say. */
static void vote(struct votes *votes, double found, double seen, double deviation)
{
	if (seen / found >= 1.0 / 3 && fabs(seen) >= Z_SUPPORT * deviation)
		votes->shown++;
	else if (seen / found < 0.5 && fabs(found - seen) >= Z_SUPPORT * deviation)
		votes->denied++;
}

static enum standing standing_of(struct votes votes)
{
	if (votes.denied && votes.denied >= votes.shown)
		return STANDING_WITHDRAWN;
	return votes.shown >= 2 ? STANDING_CONFIRMED : STANDING_UNCONFIRMED;
}

static struct cause weigh_cause(const struct search *search, const struct tally *whole,
				const struct noise *noise)
{
	const struct table *table = search->table;
	const struct tally *part = &search->part;
	struct shift shift = measure(search, part, whole, noise);
	struct cause cause = { .share = { tally_share(part, table, BASE), tally_share(part, table, HEAD) },
			       .margin = Z_95 * shift.deviation * mean_share(search, whole),
			       .z = shift.z };
	struct votes votes = {};

	for (size_t head = search->first_head; head < table->run_count; head++) {
		struct shift alone = shift_measure(table, part, whole, noise, head);

		if (alone.deviation > 0)
			vote(&votes, change_of(&shift), change_of(&alone), alone.deviation);
	}
	cause.standing = standing_of(votes);
	if (cause.standing == STANDING_WITHDRAWN)
		cause.share[HEAD] =
			part->samples[search->first_head] / table->runs[search->first_head].samples;
	return cause;
}

static struct change change_in_members(const struct search *search, double scale, double z)
{
	return (struct change){ search->table, search->members, scale, copysign(1, z) };
}

static int close_members(struct search *search)
{
	vec_for_each(stack, &search->table->stacks) {
		size_t id = stack - search->table->stacks.items;

		if (!search->members[id])
			continue;
		search->open[id] = false;
		tally_add(&search->whole, search->table, stack, -1);
		if (suspects_add(&search->suspects, stack, -1) < 0)
			return -ENOMEM;
	}
	return 0;
}

/* What is left of a function's change after its largest part is the same cause. */
static int add_cause(struct outcome *outcome, struct cause cause)
{
	vec_for_each(known, &outcome->causes) {
		if (known->kind != cause.kind || known->blame.function != cause.blame.function ||
		    known->standing != cause.standing || known->z * cause.z < 0)
			continue;
		known->share[BASE] += cause.share[BASE];
		known->share[HEAD] += cause.share[HEAD];
		known->margin = hypot(known->margin, cause.margin);
		return 0;
	}
	return vec_push(&outcome->causes, cause);
}

static int examine(struct search *search, struct suspect *suspect)
{
	const struct table *table = search->table;
	struct suspect_key key = suspect->key;

	suspect->cleared = true;
	for (size_t i = 0; i < table->stacks.count; i++)
		search->members[i] = search->open[i] && suspect_find(&key, &table->stacks.items[i]) >= 0;
	tally_clear(&search->part, table);
	tally_marked(search, &search->part, search->members);

	int real = key.kind == SUSPECT_SELF ? true : is_real_work(search, &key);

	if (real <= 0)
		return real;

	struct cause cause = weigh_cause(search, &search->whole, &search->noise);
	struct change change = change_in_members(search, scale_outside(search, &search->part), cause.z);

	if (blame_from_frame(&change, key.kind == SUSPECT_CALL ? key.owner : key.frame, &cause.blame) < 0)
		return -ENOMEM;

	enum origin origin = table->frames.items[cause.blame.function].origin;

	cause.kind = origin == ORIGIN_OWN      ? CAUSE_CODE
		     : origin == ORIGIN_KERNEL ? CAUSE_KERNEL
					       : CAUSE_LIBRARY;
	return add_cause(search->outcome, cause) ?: close_members(search);
}

static int search_code(struct search *search)
{
	struct suspect *suspect;
	int result = 0;

	while (result == 0 && search->outcome->causes.count < CAUSES_MAX && (suspect = best_suspect(search)))
		result = examine(search, suspect);
	return result;
}

/* Each realm is held against the code that did not change. */
static int search_realm(struct search *search, size_t row)
{
	const struct table *table = search->table;
	struct noise noise = { runtime_realms[row].common * search->noise_factor, 0,
			       runtime_realms[row].erratic };

	for (size_t i = 0; i < table->stacks.count; i++)
		search->members[i] = table->stacks.items[i].realm == runtime_realms[row].realm;
	tally_clear(&search->part, table);
	tally_marked(search, &search->part, search->members);
	tally_clear(&search->wider, table);
	tally_marked(search, &search->wider, search->members);
	tally_marked(search, &search->wider, search->open);

	struct shift shift = measure(search, &search->part, &search->wider, &noise);

	if (fabs(shift.z) < search->z_self ||
	    !is_large_enough(search, &search->part, &search->wider, &shift, search->effect_min))
		return 0;

	struct cause cause = weigh_cause(search, &search->wider, &noise);
	struct change change = change_in_members(search, 1, cause.z);

	cause.kind = runtime_realms[row].kind;
	return blame_realm(&change, &cause.blame) ?: vec_push(&search->outcome->causes, cause);
}

/* The logarithm of what the open stacks cost in some runs, and its variance. */
static double log_cost(const struct search *search, size_t first, size_t end, double *ret_variance)
{
	double cost = 0, samples = 0, count = end - first;

	for (size_t i = first; i < end; i++) {
		const struct run *run = &search->table->runs[i];

		samples += search->whole.samples[i];
		cost += search->whole.samples[i] / run->samples * run->total;
	}
	*ret_variance = 1 / MAX(samples, 1) + pow(NOISE_OF_TOTALS * search->noise_factor, 2) / count;
	return log(MAX(cost, 1) / count);
}

/* Whether what no cause accounts for became slower or faster as a whole. */
static int search_totals(struct search *search)
{
	size_t heads = search->first_head, end = search->table->run_count;
	double base_variance, variance, base = log_cost(search, 0, heads, &base_variance);
	double change = log_cost(search, heads, end, &variance) - base;
	double deviation = sqrt(base_variance + variance),
	       share = tally_share(&search->whole, search->table, BASE);
	double first = log_cost(search, heads, heads + 1, &variance) - base;
	struct votes votes = {};

	if (fabs(first) / sqrt(base_variance + variance) > fabs(change) / deviation) {
		change = first;
		deviation = sqrt(base_variance + variance);
	}
	if (fabs(change) / deviation < search->z_self || share < SMALL_SHARE)
		return 0;
	for (size_t head = heads; head < end; head++) {
		double alone = log_cost(search, head, head + 1, &variance) - base;

		vote(&votes, change, alone, sqrt(base_variance + variance));
	}
	return vec_push(&search->outcome->causes,
			(struct cause){ .kind = CAUSE_OVERALL,
					.standing = standing_of(votes),
					.blame = { NO_FRAME, NO_FRAME },
					.share = { share, share * exp(change) },
					.margin = Z_95 * deviation * share * exp(change),
					.z = change / deviation });
}

/* Half of the false alarms go to the few functions, and half to the many calls and library frames. */
static void set_thresholds(struct search *search)
{
	double rate = search->conditions->false_alarm_rate / 2, selves = ARRAY_SIZE(runtime_realms),
	       others = 1;

	vec_for_each(suspect, &search->suspects.all) {
		struct tally tally = suspects_tally(&search->suspects, suspect);
		double share = MAX(tally_share(&tally, search->table, BASE),
				   tally_share(&tally, search->table, HEAD));

		if (share >= search->effect_min)
			*(suspect->key.kind == SUSPECT_SELF ? &selves : &others) += 1;
		if (suspect->key.kind == SUSPECT_SELF)
			search->outcome->largest_share =
				MAX(search->outcome->largest_share, tally_share(&tally, search->table, BASE));
	}
	search->z_self = shift_threshold(rate / selves);
	search->z_other = shift_threshold(rate / MAX(others, selves));
}

static double detectable(const struct search *search, double share, double scale)
{
	double extent = MAX(mean_share(search, &search->whole), SMALL_SHARE);
	double growth = shift_detectable(search->table, &search->noise, MIN(share / extent, 1),
					 search->z_self, scale * extent);

	return growth < 1 ? MAX(growth * extent, search->effect_min) : 1;
}

static void state_sensitivity(const struct search *search)
{
	struct outcome *outcome = search->outcome;
	double scale = 1;

	outcome->detectable = detectable(search, SMALL_SHARE, 1);
	outcome->detectable_in_largest = detectable(search, outcome->largest_share, 1);
	if (outcome->detectable <= MAX(DETECTABLE_MAX, search->effect_min))
		return;
	while (scale < 1e6 &&
	       detectable(search, SMALL_SHARE, scale) > MAX(DETECTABLE_WANTED, search->effect_min))
		scale *= 1.1;
	outcome->samples_wanted = scale;
}

static int search_start(struct search *search)
{
	const struct table *table = search->table;
	size_t stacks = table->stacks.count, runs = table->run_count;
	bool other_load = search->conditions->load == LOAD_DIFFERENT;

	search->noise_factor = (search->conditions->waiting ? WAITING_NOISE_FACTOR : 1) *
			       (other_load ? LOAD_NOISE_FACTOR : 1);
	search->noise =
		(struct noise){ NOISE_COMMON * search->noise_factor, NOISE_STACK * search->noise_factor };
	search->effect_min = EFFECT_MIN * (other_load ? 2 : 1);
	search->scale_of_totals =
		table_scale_of_totals(table, !search->conditions->same_work && table_is_timed(table));
	search->suspects = (struct suspects){ table, search->effect_min };
	while (table->runs[search->first_head].side == BASE)
		search->first_head++;

	search->open = calloc(3 * stacks + 1, sizeof(bool));
	search->whole.samples = calloc(3 * runs, sizeof(double));
	if (!search->open || !search->whole.samples)
		return -ENOMEM;
	search->members = search->open + stacks;
	search->neighbours = search->members + stacks;
	search->part.samples = search->whole.samples + runs;
	search->wider.samples = search->part.samples + runs;

	for (size_t i = 0; i < stacks; i++) {
		search->open[i] = table->stacks.items[i].realm == REALM_CODE;
		if (search->open[i] && suspects_add(&search->suspects, &table->stacks.items[i], 1) < 0)
			return -ENOMEM;
	}
	tally_marked(search, &search->whole, search->open);
	return 0;
}

int search_causes(const struct table *table, const struct conditions *conditions, struct outcome *outcome)
{
	auto_release(search_free) struct search search = { table, conditions, outcome };

	if (search_start(&search) < 0)
		return -ENOMEM;
	set_thresholds(&search);
	state_sensitivity(&search);

	int result = search_code(&search);

	for (size_t i = 0; result == 0 && i < ARRAY_SIZE(runtime_realms); i++)
		result = search_realm(&search, i);
	return result == 0 && conditions->same_work ? search_totals(&search) : result;
}
