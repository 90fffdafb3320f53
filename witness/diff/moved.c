#include "witness/diff/moved.h"

#include "witness/diff/owners.h"

/* How much of a change is left when next to nothing offsets it, and when it is still mostly its own. */
#define PART_WHOLE 0.75
#define PART_MUCH 0.4

enum role {
	ROLE_OWNER = 1,	  /* the nearest owner above the suspect */
	ROLE_ON_PATH = 2, /* that owner, or any frame below it */
	ROLE_ABOVE = 4,	  /* what called that owner */
};

/* Returns whether the stack has an owner above the suspect. */
static bool mark_roles(const struct stack *stack, size_t at, uint8_t *roles)
{
	for (size_t i = stack->depth; i-- > 0;) {
		roles[stack->frames[i]] |= ROLE_ON_PATH;
		if (i >= at || !stack->owners[i])
			continue;
		roles[stack->frames[i]] |= ROLE_OWNER;
		if (i > 0)
			roles[stack->frames[i - 1]] |= ROLE_ABOVE;
		return true;
	}
	return false;
}

/*
 * Moved samples stay under the same owners. They end in the same function, in one that it was inlined
 * into, or in one that comes and goes.
 */
static bool is_neighbour(const struct table *table, const struct stack *stack, const uint8_t *roles,
			 bool ownerless)
{
	uint32_t leaf = stack->depth ? stack->frames[stack->depth - 1] : NO_FRAME;

	if (leaf == NO_FRAME || !((roles[leaf] & ROLE_ON_PATH) || table->frames.items[leaf].fickle))
		return false;
	/* A tail call, or a leaf without a frame pointer, hides its caller. */
	if (roles[leaf] == ROLE_ON_PATH && stack->depth > 1 &&
	    (roles[stack->frames[stack->depth - 2]] & ROLE_ABOVE) && !table_is_own(table, leaf))
		return true;
	for (size_t i = stack->depth; i-- > 0;)
		if (stack->owners[i] && (roles[stack->frames[i]] & ~ROLE_ABOVE) != ROLE_ON_PATH)
			return roles[stack->frames[i]] & ROLE_OWNER;
	return ownerless;
}

static int mark_neighbours(struct inquest *inquest, const struct suspect_key *key)
{
	const struct table *table = inquest->table;
	auto_free uint8_t *roles = calloc(table->frames.count, sizeof(*roles));
	bool ownerless = false;

	if (!roles)
		return -ENOMEM;
	vec_for_each(stack, &table->stacks)
		if (inquest->members.marks[inquest_id(inquest, stack)])
			ownerless |= !mark_roles(stack, suspect_find(key, stack), roles);
	vec_for_each(stack, &table->stacks)
		inquest->wider.marks[inquest_id(inquest, stack)] =
			is_neighbour(table, stack, roles, ownerless);
	return 0;
}

static bool is_large_enough(const struct inquest *inquest, struct remainder left)
{
	bool new_work = left.part >= PART_WHOLE && inquest_is_new(inquest, &inquest->members.tally);

	return left.size >= inquest->effect_min * (new_work ? NEW_WORK_FACTOR : 1);
}

/* Too large for the small swings of library frames. */
static bool is_plain(const struct inquest *inquest, struct remainder left)
{
	return left.size / MAX(left.part, 1) >= 2 * inquest->effect_min;
}

/* Below an owner, frames swell and vanish with the compiler and the caches. The owner must show it too. */
static bool owner_agrees(struct inquest *inquest, uint32_t owner)
{
	vec_for_each(stack, &inquest->table->stacks)
		inquest->wider.marks[inquest_id(inquest, stack)] = stack->owner == owner;

	struct remainder left = inquest_widen(inquest);
	bool shown = left.z >= Z_SUPPORT || left.part >= PART_WHOLE;

	/* A thin driver over a large library has nothing beside it to be held against. */
	if (inquest_mean_share(inquest, &inquest->wider.tally) >=
	    DRIVER_SHARE * inquest_mean_share(inquest, &inquest->open.tally))
		return inquest_is_new(inquest, &inquest->members.tally) ||
		       fabs(inquest_change(inquest, &inquest->members.tally)) >= 2 * inquest->effect_min;
	return shown && is_large_enough(inquest, left) &&
	       (inquest_is_new(inquest, &inquest->members.tally) || is_plain(inquest, left));
}

static uint32_t main_caller(const struct inquest *inquest, uint32_t frame, double sign)
{
	uint32_t caller = NO_FRAME;
	double most = 0;

	vec_for_each(suspect, &inquest->suspects.all) {
		if (suspect->key.kind != SUSPECT_CALL || suspect->key.frame != frame)
			continue;

		struct tally call = suspects_tally(&inquest->suspects, suspect);

		if (sign * inquest_change(inquest, &call) > most) {
			most = sign * inquest_change(inquest, &call);
			caller = suspect->key.owner;
		}
	}
	return caller;
}

/* A library has changed if it did so for more than one caller, or in stacks that have none. */
static bool callers_agree(struct inquest *inquest, uint32_t frame)
{
	double sign = copysign(1, inquest_change(inquest, &inquest->members.tally));
	uint32_t caller = main_caller(inquest, frame, sign);
	struct selection *others = &inquest->wider;

	vec_for_each(stack, &inquest->table->stacks)
		others->marks[inquest_id(inquest, stack)] =
			inquest->members.marks[inquest_id(inquest, stack)] &&
			(caller == NO_FRAME || owner_above(stack, stack_find(stack, frame)) != caller);
	inquest_count(inquest, others);

	struct shift shift = inquest_measure(inquest, &others->tally, &inquest->open.tally, &inquest->noise);

	return sign * inquest_change(inquest, &others->tally) >= inquest->effect_min * NEW_WORK_FACTOR &&
	       sign * shift.z >= Z_SUPPORT;
}

static bool is_owner(const struct inquest *inquest, const struct suspect_key *key)
{
	vec_for_each(stack, &inquest->table->stacks)
		if (inquest->members.marks[inquest_id(inquest, stack)] &&
		    stack->owners[suspect_find(key, stack)])
			return true;
	return false;
}

int moved_leaves_change(struct inquest *inquest, const struct suspect_key *key)
{
	bool own = table_is_own(inquest->table, key->frame);
	bool settled = own && (inquest->table->shows_inlining || is_owner(inquest, key));

	if (key->kind == SUSPECT_SELF)
		return true;
	if (!settled && !(key->kind == SUSPECT_CALL ? owner_agrees(inquest, key->owner)
						    : callers_agree(inquest, key->frame)))
		return false;
	if (mark_neighbours(inquest, key) < 0)
		return -ENOMEM;

	struct remainder left = inquest_widen(inquest);
	bool whole = left.part >= PART_WHOLE, has_owner = settled || key->kind == SUSPECT_CALL;
	/* Where inlining cannot have made the frame, a change that nothing offsets needs no more proof. */
	bool trusted = own || inquest->table->shows_inlining ||
		       (key->kind == SUSPECT_TOTAL && is_plain(inquest, left));
	double z_wanted = left.part >= (has_owner ? PART_MUCH : PART_WHOLE) ? Z_SUPPORT : inquest->z_self;

	if (!is_large_enough(inquest, left) || (left.z < z_wanted && !(whole && trusted)))
		return false;
	if (!whole)
		inquest_adopt_wider(inquest);
	return true;
}
