#include "witness/diff/stories.h"

#include "witness/diff/fields.h"

/* Parts of the names of allocators' functions. */
static const char *const allocator_words[] = { "alloc", "free", "operator new", "operator delete" };

void clues_free(struct clues *clues)
{
	vec_for_each(clue, clues) {
		json_decref(clue->finding);
		json_decref(clue->path);
	}
	vec_free(clues);
}

int clues_add(struct clues *clues, struct clue clue)
{
	if (clue.finding && vec_push(clues, clue) == 0)
		return 0;
	json_decref(clue.finding);
	json_decref(clue.path);
	return -ENOMEM;
}

static bool agree(const struct clue *a, const struct clue *b, const char *key)
{
	return equals(text_at(a->finding, key), text_at(b->finding, key));
}

static bool passes_through(const struct clue *clue, const struct clue *other, const char *key)
{
	const json_t *name;
	size_t i;

	json_array_foreach(clue->path, i, name)
		if (json_equal(name, json_object_get(other->finding, key)))
			return true;
	return false;
}

/* The work of the allocator, the collector or the kernel on memory, for no one caller. */
static bool is_cost_of_memory(const struct clue *clue)
{
	const json_t *finding = clue->finding;
	const char *kind = text_at(finding, "kind");

	if (clue->rank == RANK_MEMORY_CALLS || clue->rank == RANK_FAULTS)
		return equals(kind, "overall");
	for (size_t i = 0; equals(kind, "library") && i < ARRAY_SIZE(allocator_words); i++)
		if (strstr(text_at(finding, "function"), allocator_words[i]))
			return true;
	return equals(kind, "gc") || equals(text_at(finding, "function"), "[kernel]");
}

/* Shares blame the deepest function that both sides have, which may be a caller of the one that is new. */
static bool is_call_towards(const struct clue *clue, const struct clue *other)
{
	return !clue->path && passes_through(other, clue, "function") && passes_through(other, clue, "via");
}

static bool explains(const struct clue *lead, const struct clue *clue)
{
	if (lead->withdrawn != clue->withdrawn || !agree(lead, clue, "direction") ||
	    (!lead->path && !clue->path))
		return false;
	if (clue->rank == RANK_COST_PER_MESSAGE)
		return lead->weight >= WEIGHT_OF_SHARES;
	if ((lead->rank == RANK_ALLOC || lead->rank == RANK_LEAK) && is_cost_of_memory(clue))
		return true;
	return agree(lead, clue, "function") || is_call_towards(lead, clue) || is_call_towards(clue, lead) ||
	       (passes_through(lead, clue, "function") && passes_through(clue, lead, "function"));
}

static int by_rank(const struct clue *a, const struct clue *b)
{
	return compare_numbers(a->rank, b->rank) ?: compare_numbers(b->weight, a->weight);
}

static int standing_of(const struct clue *clue)
{
	return 2 * equals(text_at(clue->finding, "direction"), "regressed") +
	       json_is_true(json_object_get(clue->finding, "confirmed"));
}

static int by_importance(const struct clue *a, const struct clue *b)
{
	return standing_of(b) - standing_of(a) ?: compare_numbers(b->weight, a->weight);
}

/* Stable, unlike qsort(): the findings in shares are in order already. */
static void sort(struct clue *clues, size_t count, int (*compare)(const struct clue *, const struct clue *))
{
	for (size_t i = 1; i < count; i++) {
		struct clue moving = clues[i];
		size_t at = i;

		for (; at > 0 && compare(&moving, &clues[at - 1]) < 0; at--)
			clues[at] = clues[at - 1];
		clues[at] = moving;
	}
}

static int take_findings(struct clues *clues, json_t *findings, bool withdrawn)
{
	json_t *finding;
	size_t i;

	json_array_foreach(findings, i, finding)
		if (clues_add(clues, (struct clue){ json_incref(finding), NULL, RANK_CPU, WEIGHT_OF_SHARES,
						    withdrawn }) < 0)
			return -ENOMEM;
	return json_array_clear(findings) < 0 ? -ENOMEM : 0;
}

int stories_tell(struct verdict *verdict, struct clues *clues)
{
	auto_vec vec_of(struct clue) leads = {};

	if (take_findings(clues, verdict->findings, false) < 0 ||
	    take_findings(clues, verdict->withdrawn, true) < 0)
		return -ENOMEM;
	sort(clues->items, clues->count, by_rank);
	vec_for_each(clue, clues) {
		struct clue *story = NULL;

		vec_for_each(lead, &leads)
			if (!story && explains(lead, clue))
				story = lead;
		if (story) {
			story->weight = MAX(story->weight, clue->rank == RANK_ASIDE ? 0 : clue->weight);
			if (json_array_append(json_object_get(story->finding, "evidence"), clue->finding) < 0)
				return -ENOMEM;
		} else if (clue->rank != RANK_ASIDE && vec_push(&leads, *clue) < 0) {
			return -ENOMEM;
		}
	}
	sort(leads.items, leads.count, by_importance);
	vec_for_each(lead, &leads)
		if (json_array_append(lead->withdrawn ? verdict->withdrawn : verdict->findings,
				      lead->finding) < 0)
			return -ENOMEM;
	return 0;
}
