#include "witness/diff/search.h"

#include "witness/diff/moved.h"

#include "witness/diff/standing.h"
#include "witness/diff/totals.h"

#define CAUSES_MAX 12
/* Smaller changes of share come and go with the host, however many samples show them. */
#define EFFECT_MIN 0.02
#define NOISE_COMMON 0.05
#define NOISE_STACK 0.10
#define NOISE_OF_LOAD 0.15
#define WAITING_NOISE_FACTOR 2
#define SMALL_SHARE 0.01
/* Samples are too few when a small function could grow by the first unseen, and enough at the second. */
#define DETECTABLE_MAX 0.08
#define DETECTABLE_WANTED 0.04

static const struct runtime_realm {
	enum realm realm;
	enum cause_kind kind;
	double common, erratic;
} runtime_realms[] = {
	{ REALM_GC, CAUSE_GC, 0.10, 0 },
	/* These come in bursts that differ for each process, however long it is watched. */
	{ REALM_JIT, CAUSE_JIT, 0, 0.02 },
	{ REALM_FAULTS, CAUSE_KERNEL, 0, 0.02 },
};

static double noise_factor(const struct inquest *inquest)
{
	return inquest->conditions->waiting ? WAITING_NOISE_FACTOR : 1;
}

static double change_of(const struct shift *shift)
{
	return shift->share[HEAD] - shift->share[BASE];
}

static bool is_large_enough(const struct inquest *inquest, const struct tally *part,
			    const struct tally *whole, const struct shift *shift, double effect_min)
{
	double change = change_of(shift) * inquest_mean_share(inquest, whole);
	double broken = inquest->conditions->broken_shift;
	bool lost_to_broken_stacks = change * broken < 0 && fabs(change) <= 1.25 * fabs(broken);

	return fabs(change) >= effect_min &&
	       copysign(1, change) * inquest_change(inquest, part) >= effect_min / 2 &&
	       !lost_to_broken_stacks;
}

static double effect_wanted(const struct inquest *inquest, const struct suspect_key *key,
			    const struct tally *part)
{
	const struct table *table = inquest->table;
	bool drivers_own_time = key->owner != NO_FRAME &&
				table->frames.items[key->owner].share[BASE] >= DRIVER_SHARE &&
				(key->kind == SUSPECT_SELF || !table_is_own(table, key->frame));

	/* That is idling or polling, which goes by the clock and not by the load. */
	if (drivers_own_time && inquest->conditions->load != LOAD_SAME)
		return 3 * EFFECT_MIN;
	return inquest->effect_min * (inquest_is_new(inquest, part) ? NEW_WORK_FACTOR : 1);
}

/*
 * Shares cannot tell a part that grew from a rest that shrank. Between explanations that fit alike, this
 * prefers one under which the rest costs what it did, then one function to many, then a regression.
 */
static double plausibility(const struct inquest *inquest, const struct suspect_key *key,
			   const struct tally *part)
{
	const struct table *table = inquest->table;
	bool same_work = inquest->conditions->same_work;
	double totals = table_scale_of_totals(table, !same_work && table_is_timed(table));
	double rest = fabs(log(inquest_scale_outside(inquest, part) * totals));
	double own = fabs(log(tally_share(part, table, HEAD) / tally_share(part, table, BASE) * totals));

	if (same_work && own < rest && own < 2 * NOISE_OF_TOTALS)
		return 0;
	return 1 + 0.1 * (rest < MIN(own / 4, 0.1)) + 0.04 * (key->kind == SUSPECT_SELF) +
	       0.02 * (inquest_change(inquest, part) > 0);
}

/* How well the suspect explains the difference; 0 unless it stands out from the noise. */
static double score(const struct inquest *inquest, const struct suspect *suspect)
{
	struct tally part = suspects_tally(&inquest->suspects, suspect);
	double effect_min = effect_wanted(inquest, &suspect->key, &part);

	if (suspect->examined || 2 * inquest_mean_share(inquest, &part) < effect_min)
		return 0;

	struct shift shift = inquest_measure(inquest, &part, &inquest->open.tally, &inquest->noise);

	if (fabs(shift.z) < (suspect->key.kind == SUSPECT_SELF ? inquest->z_self : inquest->z_other) ||
	    !is_large_enough(inquest, &part, &inquest->open.tally, &shift, effect_min))
		return 0;
	return shift.evidence * plausibility(inquest, &suspect->key, &part);
}

static struct cause weigh_members(const struct inquest *inquest, const struct tally *whole,
				  const struct noise *noise)
{
	const struct tally *part = &inquest->members.tally;
	struct shift shift = inquest_measure(inquest, part, whole, noise);
	struct cause cause = { .z = shift.z };
	double found = change_of(&shift), strongest = -INFINITY;
	struct votes votes = {};

	for (size_t head = inquest->first_head; head < inquest->table->run_count; head++) {
		struct shift alone = shift_measure(inquest->table, part, whole, noise, head);
		/* Where neither side has a sample of the part, this alone says whether the head could have.
		 */
		double sampling = sqrt(fabs(found) / MAX(whole->samples[head], 1));

		votes_cast(&votes, found, change_of(&alone), MAX(alone.deviation, sampling));
		if (alone.z * found > strongest) {
			strongest = alone.z * found;
			cause.strongest_head = head;
		}
	}
	cause.standing = votes_standing(votes);
	return cause;
}

static void set_shares(const struct inquest *inquest, const struct tally *whole, const struct noise *noise,
		       struct cause *cause)
{
	const struct table *table = inquest->table;
	const struct tally *part = &inquest->members.tally;
	size_t shown = cause->standing == STANDING_WITHDRAWN ? cause->strongest_head : ALL_HEADS;

	cause->share[BASE] = tally_share(part, table, BASE);
	cause->share[HEAD] = shown == ALL_HEADS ? tally_share(part, table, HEAD)
						: part->samples[shown] / table->runs[shown].samples;
	cause->margin = Z_95 * shift_measure(table, part, whole, noise, shown).deviation *
			inquest_mean_share(inquest, whole);
}

/* Takes in the rest of what the blame names, so that the shares are those of the name. */
static void widen_to_blame(struct inquest *inquest, struct blame *blame)
{
	for (int attempt = 0; attempt < 2; attempt++) {
		vec_for_each(stack, &inquest->table->stacks)
			inquest->wider.marks[inquest_id(inquest, stack)] =
				blame_covers(blame, inquest->table, stack);
		if (inquest_widen(inquest).z >= Z_SUPPORT &&
		    inquest_change(inquest, &inquest->wider.tally) *
				    inquest_change(inquest, &inquest->members.tally) >
			    0) {
			inquest_adopt_wider(inquest);
			return;
		}
		blame->only_call = blame->via != NO_FRAME;
	}
}

static int close_members(struct inquest *inquest)
{
	vec_for_each(stack, &inquest->table->stacks) {
		if (!inquest->members.marks[inquest_id(inquest, stack)])
			continue;
		inquest->open.marks[inquest_id(inquest, stack)] = false;
		if (suspects_add(&inquest->suspects, stack, -1) < 0)
			return -ENOMEM;
	}
	inquest_count(inquest, &inquest->open);
	return 0;
}

static enum cause_kind kind_of(const struct frame *frame)
{
	if (frame->realm == REALM_GC)
		return CAUSE_GC;
	return frame->origin == ORIGIN_OWN	? CAUSE_CODE
	       : frame->origin == ORIGIN_KERNEL ? CAUSE_KERNEL
						: CAUSE_LIBRARY;
}

/* Returns 1 when the suspect made a cause, and else 0 or -ENOMEM. */
static int examine(struct inquest *inquest, struct suspect *suspect, struct outcome *outcome)
{
	const struct table *table = inquest->table;
	struct suspect_key key = suspect->key;

	suspect->examined = true;
	for (size_t i = 0; i < table->stacks.count; i++)
		inquest->members.marks[i] =
			inquest->open.marks[i] && suspect_find(&key, &table->stacks.items[i]) >= 0;
	inquest_count(inquest, &inquest->members);

	int result = moved_leaves_change(inquest, &key);

	if (result <= 0)
		return result;

	struct cause cause = weigh_members(inquest, &inquest->open.tally, &inquest->noise);
	struct change change = { table, inquest->members.marks,
				 inquest_scale_outside(inquest, &inquest->members.tally),
				 copysign(1, cause.z) };

	if (blame_from_frame(&change, key.kind == SUSPECT_CALL ? key.owner : key.frame, &cause.blame) < 0)
		return -ENOMEM;
	cause.kind = kind_of(&table->frames.items[cause.blame.function]);
	if (cause.kind == CAUSE_CODE)
		widen_to_blame(inquest, &cause.blame);
	if (cause.kind == CAUSE_GC)
		cause.blame = (struct blame){ NO_FRAME, cause.blame.function };
	set_shares(inquest, &inquest->open.tally, &inquest->noise, &cause);
	return vec_push(&outcome->causes, cause) ?: close_members(inquest) ?: 1;
}

struct candidate {
	struct suspect *suspect;
	double score;
};

static int best_first(const void *a, const void *b)
{
	const struct candidate *first = a, *second = b;

	return compare_numbers(second->score, first->score)
		       ?: compare_numbers(first->suspect, second->suspect);
}

/* Each cause is taken out before the next is sought, which clears its callers and what it squeezed. */
static int find_next_cause(struct inquest *inquest, struct outcome *outcome)
{
	auto_vec vec_of(struct candidate) candidates = {};
	int result = 0;

	vec_for_each(suspect, &inquest->suspects.all) {
		struct candidate candidate = { suspect, score(inquest, suspect) };

		if (candidate.score > 0 && vec_push(&candidates, candidate) < 0)
			return -ENOMEM;
	}
	vec_sort(&candidates, best_first);
	for (size_t i = 0; result == 0 && i < candidates.count; i++)
		result = examine(inquest, candidates.items[i].suspect, outcome);
	return result;
}

/* An early cause may only have been squeezed by one that was found after it. */
static void drop_squeezed(struct inquest *inquest, struct outcome *outcome)
{
	size_t kept = 0;

	tally_clear(&inquest->members.tally, inquest->table);

	double scale = inquest_scale_outside(inquest, &inquest->members.tally);

	vec_for_each(cause, &outcome->causes) {
		double left = copysign(1, cause->z) * (cause->share[HEAD] - scale * cause->share[BASE]);

		if (cause + 1 == outcome->causes.items + outcome->causes.count ||
		    left >= inquest->effect_min * NEW_WORK_FACTOR)
			outcome->causes.items[kept++] = *cause;
	}
	outcome->causes.count = kept;
}

static struct shift measure_realm(struct inquest *inquest, enum realm realm, bool with_idle,
				  const struct noise *noise)
{
	vec_for_each(stack, &inquest->table->stacks) {
		size_t id = inquest_id(inquest, stack);

		inquest->members.marks[id] =
			stack->realm == realm || (with_idle && stack->realm == REALM_IDLE);
		inquest->wider.marks[id] = inquest->members.marks[id] || inquest->open.marks[id];
	}
	inquest_count(inquest, &inquest->members);
	inquest_count(inquest, &inquest->wider);
	return inquest_measure(inquest, &inquest->members.tally, &inquest->wider.tally, noise);
}

/* A realm is held against the code that did not change. */
static int search_realm(struct inquest *inquest, const struct runtime_realm *row, struct outcome *outcome)
{
	struct noise noise = { row->common * noise_factor(inquest), 0, row->erratic, inquest->noise.bias };
	const struct tally *whole = &inquest->wider.tally;
	/* On spare CPUs a collector does part of its work, and more than it needs to: the truth is between.
	 */
	struct shift without_idle = measure_realm(inquest, row->realm, false, &noise);
	struct shift shift = measure_realm(inquest, row->realm, row->realm == REALM_GC, &noise);
	struct change change = { inquest->table, inquest->members.marks, 1, copysign(1, shift.z) };

	if (fabs(shift.z) < inquest->z_self || without_idle.z * change.sign < Z_SUPPORT ||
	    !is_large_enough(inquest, &inquest->members.tally, whole, &shift, inquest->effect_min))
		return 0;

	struct cause cause = weigh_members(inquest, whole, &noise);

	cause.kind = row->kind;
	set_shares(inquest, whole, &noise, &cause);
	return blame_realm(&change, &cause.blame) ?: vec_push(&outcome->causes, cause);
}

/* False alarms are split evenly among the few functions, the many calls and library frames, and the total. */
static void set_thresholds(struct inquest *inquest)
{
	double rate = inquest->conditions->false_alarm_rate / (2 + inquest->conditions->same_work);
	size_t selves = ARRAY_SIZE(runtime_realms), others = 0;

	vec_for_each(suspect, &inquest->suspects.all) {
		struct tally tally = suspects_tally(&inquest->suspects, suspect);

		if (2 * inquest_mean_share(inquest, &tally) >= inquest->effect_min)
			*(suspect->key.kind == SUSPECT_SELF ? &selves : &others) += 1;
	}
	inquest->z_total = shift_threshold(rate);
	inquest->z_self = shift_threshold(rate / selves);
	inquest->z_other = shift_threshold(rate / MAX(others, selves));
}

static double detectable(const struct inquest *inquest, double share, double scale)
{
	double extent = MAX(inquest_mean_share(inquest, &inquest->open.tally), SMALL_SHARE);
	double growth = shift_detectable(inquest->table, &inquest->noise, MIN(share / extent, 1),
					 inquest->z_self, scale * extent);

	return growth < 1 ? MAX(growth * extent, inquest->effect_min) : 1;
}

static void state_sensitivity(const struct inquest *inquest, struct outcome *outcome)
{
	double scale = 1;

	vec_for_each(suspect, &inquest->suspects.all) {
		struct tally tally = suspects_tally(&inquest->suspects, suspect);

		if (suspect->key.kind == SUSPECT_SELF)
			outcome->largest_share =
				MAX(outcome->largest_share, tally_share(&tally, inquest->table, BASE));
	}
	outcome->detectable = detectable(inquest, SMALL_SHARE, 1);
	outcome->detectable_in_largest = detectable(inquest, outcome->largest_share, 1);
	if (inquest->conditions->same_work)
		outcome->detectable_in_total =
			totals_detectable(inquest, NOISE_OF_TOTALS * noise_factor(inquest));
	if (outcome->detectable <= DETECTABLE_MAX)
		return;

	/* What noise alone hides, no length of capture shows. */
	double wanted = MAX(DETECTABLE_WANTED, 1.5 * detectable(inquest, SMALL_SHARE, 1e6));

	while (detectable(inquest, SMALL_SHARE, scale) > wanted)
		scale *= 1.1;
	outcome->samples_wanted = scale > 1 ? scale : 0;
}

static void inquest_free(struct inquest *inquest)
{
	suspects_free(&inquest->suspects);
	free(inquest->open.marks);
	free(inquest->open.tally.samples);
}

static int inquest_start(struct inquest *inquest)
{
	const struct table *table = inquest->table;
	size_t stacks = table->stacks.count, runs = table->run_count;
	bool other_load = inquest->conditions->load == LOAD_DIFFERENT;
	bool *marks = calloc(3 * stacks + 1, sizeof(*marks));
	double *samples = calloc(3 * runs, sizeof(*samples));

	inquest->open = (struct selection){ marks, { samples } };
	if (!marks || !samples)
		return -ENOMEM;
	inquest->members = (struct selection){ marks + stacks, { samples + runs } };
	inquest->wider = (struct selection){ marks + 2 * stacks, { samples + 2 * runs } };
	inquest->noise = (struct noise){ .common = NOISE_COMMON * noise_factor(inquest),
					 .stack = NOISE_STACK * noise_factor(inquest),
					 .bias = other_load ? NOISE_OF_LOAD : 0 };
	inquest->effect_min = EFFECT_MIN * (other_load ? 2 : 1);
	inquest->suspects = (struct suspects){ table, inquest->effect_min * NEW_WORK_FACTOR };
	while (table->runs[inquest->first_head].side == BASE)
		inquest->first_head++;
	for (size_t i = 0; i < stacks; i++) {
		marks[i] = table->stacks.items[i].realm == REALM_CODE;
		if (marks[i] && suspects_add(&inquest->suspects, &table->stacks.items[i], 1) < 0)
			return -ENOMEM;
	}
	inquest_count(inquest, &inquest->open);
	return 0;
}

int search_causes(const struct table *table, const struct conditions *conditions, struct outcome *outcome)
{
	auto_release(inquest_free) struct inquest inquest = { table, conditions };
	struct cause overall;
	int result = 1;

	if (inquest_start(&inquest) < 0)
		return -ENOMEM;
	set_thresholds(&inquest);
	state_sensitivity(&inquest, outcome);
	while (result > 0 && outcome->causes.count < CAUSES_MAX)
		result = find_next_cause(&inquest, outcome);
	drop_squeezed(&inquest, outcome);
	for (size_t i = 0; result >= 0 && i < ARRAY_SIZE(runtime_realms); i++)
		result = search_realm(&inquest, &runtime_realms[i], outcome);
	if (result == 0 && conditions->same_work &&
	    totals_changed(&inquest, NOISE_OF_TOTALS * noise_factor(&inquest), &overall))
		return vec_push(&outcome->causes, overall);
	return result;
}
