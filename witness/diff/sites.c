#include "witness/diff/sites.h"

#include <stdio.h>

#include "witness/diff/inquest.h"
#include "witness/diff/shift.h"
#include "witness/formats/batches.h"

#define CHANGES_MAX 12
#define Z_EVIDENCE 3.0
/* A syscall, an error or an event that one side lacks altogether is telling at a far lower rate. */
#define NEW_ACTS_PER_SEC_MIN 0.2
/* Functions that hold a change nearly as well as the best one does may be named for it. */
#define DISTINCTNESS_MIN 0.85

/* A sample. */
struct entry {
	uint32_t run, batch, act;
	uint32_t first, end; /* its frames in `frames`, and beside each its suspect */
	double value;
	bool explained;
};

struct step {
	uint32_t frame,
		suspect; /* NO_FRAME for a frame that cannot be named, or that the stack had already */
};

/* All of one act below one first-party function, or for NO_FRAME anywhere. */
struct suspect_site {
	uint32_t frame, act, depth;
	size_t last_entry; /* plus one */
	bool dismissed;
	struct movement change;
	double floor_per_sec;
};

struct hunt {
	const struct site_search *search;
	struct intern act_keys, suspect_keys;
	vec_of(struct act) acts;
	vec_of(struct entry) entries;
	vec_of(struct step) steps;
	vec_of(struct suspect_site) suspects;
	struct batches *sums;	/* by suspect and run */
	struct amount *amounts; /* by run, of the suspect in hand */
	double floor_per_sec, z_certain;
};

static void hunt_free(struct hunt *hunt)
{
	intern_free(&hunt->act_keys);
	intern_free(&hunt->suspect_keys);
	vec_free(&hunt->acts);
	vec_free(&hunt->entries);
	vec_free(&hunt->steps);
	vec_free(&hunt->suspects);
	free(hunt->sums);
	free(hunt->amounts);
}

void site_changes_free(struct site_changes *changes)
{
	vec_for_each(change, changes)
		vec_free(&change->path);
	vec_free(changes);
}

static int add_act(struct hunt *hunt, struct act act)
{
	char key[2 * PROFILE_STRING_MAX + 16];
	int length = snprintf(key, sizeof(key), "%d\n%s\n%s", act.rank, act.name, act.error);
	int id = intern_add(&hunt->act_keys, key, length);

	return id < 0 || ((size_t)id == hunt->acts.count && vec_push(&hunt->acts, act) < 0) ? -ENOMEM : id;
}

static int add_step(struct hunt *hunt, struct entry *entry, uint32_t frame)
{
	const struct table *table = hunt->search->table;
	struct step step = { frame, NO_FRAME };

	if (frame == NO_FRAME || (table_is_own(table, frame) && !table->frames.items[frame].blind)) {
		int id = intern_add(&hunt->suspect_keys, (uint32_t[]){ frame, entry->act },
				    2 * sizeof(uint32_t));

		if (id < 0 || ((size_t)id == hunt->suspects.count &&
			       vec_push(&hunt->suspects, (struct suspect_site){ frame, entry->act }) < 0))
			return -ENOMEM;

		struct suspect_site *suspect = &hunt->suspects.items[id];

		step.suspect = suspect->last_entry == hunt->entries.count + 1 ? NO_FRAME : (uint32_t)id;
		suspect->last_entry = hunt->entries.count + 1;
		suspect->depth = MAX(suspect->depth, entry->end - entry->first);
	}
	entry->end++;
	return vec_push(&hunt->steps, step);
}

/* The first step of every entry is the whole program. */
static int add_entry(struct hunt *hunt, const struct run *run, size_t id)
{
	const struct profile_sample *sample = profile_sample(run->profile, id);
	struct act act = behaviour_act(hunt->search->behaviour, run->profile, sample);
	int act_id = add_act(hunt, act);
	struct entry entry = { run - hunt->search->table->runs,
			       batches_index(run->profile, sample->labels),
			       act_id,
			       hunt->steps.count,
			       hunt->steps.count,
			       profile_values(run->profile, id)[run->type] };
	int result = MIN(act_id, 0) ?: add_step(hunt, &entry, NO_FRAME);

	for (size_t i = sample->depth; i-- > (act.name[0] != '\0');) {
		const uint32_t *range = &run->first_site.items[sample->locations[i]];

		for (uint32_t site = range[0]; result == 0 && site < range[1]; site++)
			result = add_step(hunt, &entry, run->sites.items[site].frame);
	}
	return result ?: vec_push(&hunt->entries, entry);
}

static int add_entries(struct hunt *hunt)
{
	const struct site_search *search = hunt->search;
	const struct table *table = search->table;
	const struct amount *head = &search->runs[search->first_head];
	double base_per_work = 0;

	for (size_t i = 0; i < table->run_count; i++) {
		const struct run *run = &table->runs[i];

		for (size_t id = 0; id < profile_sample_count(run->profile); id++)
			if (profile_values(run->profile, id)[run->type] > 0 && add_entry(hunt, run, id) < 0)
				return -ENOMEM;
		if (run->side == BASE)
			base_per_work += run->total / search->runs[i].work / search->first_head;
	}
	hunt->floor_per_sec = MAX(search->floor_per_sec, search->behaviour->floor_share * base_per_work *
								 head->work / head->duration_sec);
	hunt->sums = calloc(hunt->suspects.count * table->run_count + 1, sizeof(*hunt->sums));
	hunt->amounts = calloc(table->run_count + 1, sizeof(*hunt->amounts));
	return hunt->sums && hunt->amounts ? 0 : -ENOMEM;
}

/* Valid until the next call. */
static struct series series_of(struct hunt *hunt, const struct suspect_site *suspect)
{
	const struct site_search *search = hunt->search;
	size_t count = search->table->run_count;
	const struct batches *sums = &hunt->sums[(suspect - hunt->suspects.items) * count];

	for (size_t run = 0; run < count; run++) {
		hunt->amounts[run] = search->runs[run];
		hunt->amounts[run].total = batches_total(&sums[run]);
		hunt->amounts[run].variance = batches_variance(&sums[run]);
	}
	return (struct series){ hunt->amounts, search->first_head, count, &search->behaviour->habit };
}

static void test_suspects(struct hunt *hunt)
{
	size_t runs = hunt->search->table->run_count;

	memset(hunt->sums, 0, hunt->suspects.count * runs * sizeof(*hunt->sums));
	vec_for_each(entry, &hunt->entries)
		for (size_t i = entry->first; i < entry->end && !entry->explained; i++)
			if (hunt->steps.items[i].suspect != NO_FRAME)
				hunt->sums[hunt->steps.items[i].suspect * runs + entry->run]
					.sums[entry->batch] += entry->value;
	vec_for_each(suspect, &hunt->suspects) {
		struct series series = series_of(hunt, suspect);

		suspect->change = amount_compare(&series);
	}
}

static bool is_absent_from_a_side(const struct movement *change)
{
	return change->per_work[BASE] == 0 || change->per_work[HEAD] == 0;
}

/* The threshold allows for every suspect that could become a finding. */
static void set_thresholds(struct hunt *hunt)
{
	const struct site_search *search = hunt->search;
	size_t tested = 1;

	vec_for_each(suspect, &hunt->suspects) {
		const struct act *act = &hunt->acts.items[suspect->act];
		int whole = intern_find(&hunt->suspect_keys, (uint32_t[]){ NO_FRAME, suspect->act },
					2 * sizeof(uint32_t));
		bool is_new = act->name[0] && search->behaviour->habit.is_count &&
			      act->rank != RANK_MEMORY_CALLS &&
			      is_absent_from_a_side(&hunt->suspects.items[whole].change);

		suspect->floor_per_sec = is_new ? NEW_ACTS_PER_SEC_MIN : hunt->floor_per_sec;
		tested += act->rank != RANK_ASIDE &&
			  fabs(suspect->change.excess_per_sec) >= suspect->floor_per_sec;
	}
	hunt->z_certain = MAX(shift_threshold(search->false_alarm_rate / tested), Z_EVIDENCE);
}

static bool stands_out(const struct suspect_site *suspect, double z)
{
	return !suspect->dismissed && fabs(suspect->change.z) >= z &&
	       fabs(suspect->change.excess_per_sec) >= suspect->floor_per_sec;
}

static double unchanged_part(const struct suspect_site *suspect)
{
	return MIN(suspect->change.per_work[BASE], suspect->change.per_work[HEAD]);
}

/* A caller has its other work beside the change, and a shared helper has its other callers. */
static bool is_closer(const struct suspect_site *a, const struct suspect_site *b)
{
	int order = compare_numbers(unchanged_part(a), unchanged_part(b));

	return order ? order < 0 : a->depth > b->depth;
}

static struct suspect_site *choose(struct hunt *hunt, double z)
{
	struct suspect_site *best = NULL;

	vec_for_each(suspect, &hunt->suspects)
		if (stands_out(suspect, z) &&
		    (!best || suspect->change.distinctness > best->change.distinctness))
			best = suspect;

	struct suspect_site *closest = best;

	vec_for_each(suspect, &hunt->suspects)
		if (best && stands_out(suspect, z) && suspect->act == best->act &&
		    is_closer(suspect, closest) &&
		    suspect->change.distinctness >= DISTINCTNESS_MIN * best->change.distinctness)
			closest = suspect;
	return closest;
}

static const struct step *find_step(const struct hunt *hunt, const struct entry *entry,
				    const struct suspect_site *suspect)
{
	for (size_t i = entry->first; i < entry->end && !entry->explained; i++)
		if (hunt->steps.items[i].suspect == suspect - hunt->suspects.items)
			return &hunt->steps.items[i];
	return NULL;
}

/* On the side that has more. */
static const struct entry *heaviest_entry(const struct hunt *hunt, const struct suspect_site *suspect)
{
	const struct entry *heaviest = NULL;

	vec_for_each(entry, &hunt->entries)
		if ((entry->run >= hunt->search->first_head) == (suspect->change.z > 0) &&
		    (!heaviest || entry->value > heaviest->value) && find_step(hunt, entry, suspect))
			heaviest = entry;
	return heaviest;
}

static double gap_of(const struct suspect_site *suspect)
{
	return suspect->change.per_work[HEAD] - suspect->change.per_work[BASE];
}

/* One function has stopped doing about as much as another has begun to do. */
static bool was_renamed(const struct hunt *hunt, const struct suspect_site *suspect)
{
	vec_for_each(other, &hunt->suspects)
		if (other->act == suspect->act && is_absent_from_a_side(&suspect->change) &&
		    is_absent_from_a_side(&other->change) && -gap_of(other) / gap_of(suspect) >= 0.5 &&
		    -gap_of(other) / gap_of(suspect) <= 2)
			return true;
	return false;
}

/* A function that was inlined or split off leaves the amount of its callers as it was. */
static bool shows_in_caller(const struct hunt *hunt, const struct entry *entry,
			    const struct suspect_site *suspect)
{
	const struct step *root = &hunt->steps.items[entry->first];

	for (const struct step *step = find_step(hunt, entry, suspect); step-- > root;) {
		const struct suspect_site *caller =
			step->suspect == NO_FRAME ? NULL : &hunt->suspects.items[step->suspect];

		if (caller && (step == root || !is_one_sided(caller->change.per_work)))
			return gap_of(caller) / gap_of(suspect) >= 0.5;
	}
	return true;
}

static int record(struct hunt *hunt, const struct suspect_site *suspect, const struct entry *heaviest,
		  struct site_changes *changes)
{
	const struct step *step = find_step(hunt, heaviest, suspect),
			  *end = &hunt->steps.items[heaviest->end];
	struct series series = series_of(hunt, suspect);
	struct site_change found = {
		hunt->acts.items[suspect->act],
		{ suspect->frame, suspect->frame != NO_FRAME && step + 1 < end ? step[1].frame : NO_FRAME },
		suspect->change,
		amount_standing(&series, &suspect->change),
		fabs(suspect->change.excess_per_sec) / hunt->floor_per_sec,
		fabs(suspect->change.z) >= hunt->z_certain,
	};

	if (vec_push(changes, found) < 0)
		return -ENOMEM;
	for (step = &hunt->steps.items[heaviest->first + 1]; step < end; step++)
		if (vec_push(&changes->items[changes->count - 1].path, step->frame) < 0)
			return -ENOMEM;
	vec_for_each(entry, &hunt->entries)
		entry->explained |= find_step(hunt, entry, suspect) != NULL;
	test_suspects(hunt);
	return 0;
}

int sites_search(const struct site_search *search, struct site_changes *changes)
{
	auto_release(hunt_free) struct hunt hunt = { search };
	struct suspect_site *suspect;

	if (add_entries(&hunt) < 0)
		return -ENOMEM;
	test_suspects(&hunt);
	set_thresholds(&hunt);
	while (changes->count < CHANGES_MAX &&
	       (suspect = choose(&hunt, hunt.z_certain) ?: choose(&hunt, Z_EVIDENCE))) {
		const struct entry *heaviest = heaviest_entry(&hunt, suspect);

		suspect->dismissed = true;
		if (heaviest && !was_renamed(&hunt, suspect) && shows_in_caller(&hunt, heaviest, suspect) &&
		    record(&hunt, suspect, heaviest, changes) < 0)
			return -ENOMEM;
	}
	return 0;
}
