#include "witness/diff/owners.h"

#include <math.h>

/* Smaller functions could not make a finding alone, and are charged to their callers. */
#define OWNER_SHARE_MIN 0.005
/* How many first-party frames in a row may have been inlined at one call and kept at another. */
#define INLINED_DEPTH_MAX 3
/* With less first-party code than this in sight, its recognition has failed. */
#define OWN_COVERAGE_MIN 0.02

#define IDLE_SHIFT_MIN 0.05

struct pair_share {
	double share[SIDE_COUNT];
};

/* For two first-party frames, the stacks in which one is shortly above the other. */
struct pairs {
	struct intern keys;
	vec_of(struct pair_share) shares;
};

static void pairs_free(struct pairs *pairs)
{
	intern_free(&pairs->keys);
	vec_free(&pairs->shares);
}

static bool has_own_frame(const struct table *table, const struct stack *stack)
{
	for (size_t i = 0; i < stack->depth; i++)
		if (table_is_own(table, stack->frames[i]))
			return true;
	return false;
}

static double own_coverage(const struct table *table)
{
	double covered = 0, side_count = table->samples[BASE] > 0 && table->samples[HEAD] > 0 ? 2 : 1;

	vec_for_each(stack, &table->stacks)
		if (has_own_frame(table, stack))
			covered += (stack->share[BASE] + stack->share[HEAD]) / side_count;
	return covered;
}

static void adopt(struct table *table, enum origin origin)
{
	vec_for_each(frame, &table->frames)
		if (frame->origin == origin && !frame->gap)
			frame->origin = ORIGIN_OWN;
}

/* With nothing but its name to go by, a function that only a library calls is taken for the library's. */
static int leave_to_libraries(struct table *table)
{
	auto_free bool *reached = calloc(table->frames.count + 1, sizeof(*reached));

	if (!reached)
		return -ENOMEM;
	vec_for_each(stack, &table->stacks) {
		bool entered = false;

		for (size_t i = 0; i < stack->depth && !stack->broken; i++) {
			bool library = table->frames.items[stack->frames[i]].origin == ORIGIN_LIBRARY;

			if (entered && library)
				break;
			entered |= !library;
			reached[stack->frames[i]] = true;
		}
	}
	vec_for_each(frame, &table->frames)
		if (frame->origin == ORIGIN_UNSURE && frame->bare && !reached[frame - table->frames.items])
			frame->origin = ORIGIN_LIBRARY;
	return 0;
}

static bool may_own(const struct frame *frame)
{
	return frame->origin == ORIGIN_OWN && !frame->fickle &&
	       MAX(frame->share[BASE], frame->share[HEAD]) >= OWNER_SHARE_MIN;
}

static int add_pair(struct pairs *pairs, uint32_t above, uint32_t below, const struct stack *stack)
{
	int id = intern_add(&pairs->keys, (uint32_t[]){ above, below }, 2 * sizeof(uint32_t));

	if (id < 0 ||
	    ((size_t)id == pairs->shares.count && vec_push(&pairs->shares, (struct pair_share){}) < 0))
		return -ENOMEM;
	pairs->shares.items[id].share[BASE] += stack->share[BASE];
	pairs->shares.items[id].share[HEAD] += stack->share[HEAD];
	return 0;
}

static int add_pairs(const struct table *table, const struct stack *stack, struct pairs *pairs)
{
	uint32_t recent[INLINED_DEPTH_MAX];
	size_t count = 0;

	for (size_t i = 0; i < stack->depth; i++) {
		if (!may_own(&table->frames.items[stack->frames[i]]))
			continue;
		for (size_t j = 0; j < MIN(count, INLINED_DEPTH_MAX); j++)
			if (add_pair(pairs, recent[j], stack->frames[i], stack) < 0)
				return -ENOMEM;
		recent[count++ % INLINED_DEPTH_MAX] = stack->frames[i];
	}
	return 0;
}

static bool both_sides_have(const struct pairs *pairs, uint32_t above, uint32_t below)
{
	int id = intern_find(&pairs->keys, (uint32_t[]){ above, below }, 2 * sizeof(uint32_t));

	return !pairs->shares.items || id < 0 || !is_one_sided(pairs->shares.items[id].share);
}

static void mark_owners(const struct table *table, struct stack *stack, const struct pairs *pairs)
{
	uint32_t owner = NO_FRAME;

	for (size_t i = 0; i < stack->depth; i++) {
		uint32_t frame = stack->frames[i];

		stack->owners[i] =
			may_own(&table->frames.items[frame]) && both_sides_have(pairs, owner, frame);
		owner = stack->owners[i] ? frame : owner;
	}
	stack->owner = owner;
}

bool owners_spare_cpus_differ(const struct table *table)
{
	double idle[SIDE_COUNT] = {};

	vec_for_each(stack, &table->stacks)
		for (enum side side = BASE; stack->realm == REALM_IDLE && side < SIDE_COUNT; side++)
			idle[side] += stack->share[side];
	return is_one_sided(idle) && fabs(idle[HEAD] - idle[BASE]) >= IDLE_SHIFT_MIN;
}

/* Code pays for the collecting that it is made to do, unless spare CPUs took that over on one side. */
static void settle_realms(struct table *table, bool has_first_party)
{
	bool charge_gc = has_first_party && !owners_spare_cpus_differ(table);

	vec_for_each(stack, &table->stacks) {
		if (stack->realm == REALM_GC && charge_gc && has_own_frame(table, stack))
			stack->realm = REALM_CODE;
		if (stack->realm == REALM_CODE && stack->broken && !has_own_frame(table, stack))
			stack->realm = REALM_LOST;
	}
}

int owners_settle_origins(struct table *table)
{
	/* Bare names are a C program's own, but beside Go or Java they are the runtime's. */
	if (own_coverage(table) < 0.5) {
		if (leave_to_libraries(table) < 0)
			return -ENOMEM;
		adopt(table, ORIGIN_UNSURE);
	}
	return own_coverage(table) < OWN_COVERAGE_MIN;
}

int owners_assign(struct table *table)
{
	auto_release(pairs_free) struct pairs pairs = {};
	int none_found = owners_settle_origins(table);

	if (none_found < 0)
		return none_found;
	if (none_found)
		adopt(table, ORIGIN_LIBRARY);
	vec_for_each(stack, &table->stacks)
		if (add_pairs(table, stack, &pairs) < 0)
			return -ENOMEM;
	vec_for_each(stack, &table->stacks)
		mark_owners(table, stack, &pairs);
	settle_realms(table, !none_found);
	return none_found;
}
