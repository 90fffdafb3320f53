#include "witness/diff/moved.h"

#include "witness/diff/owners.h"

enum role {
	ROLE_CALLER = 1,
	ROLE_CALLEE = 2,
};

static bool comes_and_goes(const struct table *table, uint32_t frame)
{
	return is_one_sided(table->frames.items[frame].share);
}

/* Returns whether the frame is the outermost that both sides have. */
static bool mark_roles(const struct table *table, const struct stack *stack, int at, uint8_t *roles)
{
	for (size_t i = at; i < stack->depth; i++)
		roles[stack->frames[i]] |= ROLE_CALLEE;
	while (at-- > 0) {
		roles[stack->frames[at]] |= ROLE_CALLER;
		if (stack->owners[at] ||
		    (!table_is_own(table, stack->frames[at]) && !comes_and_goes(table, stack->frames[at])))
			return false;
	}
	return true;
}

static bool is_neighbour(const struct table *table, const struct stack *stack, const uint8_t *roles,
			 bool outermost)
{
	bool after_caller = outermost;

	for (size_t i = 0; i < stack->depth; i++) {
		uint32_t frame = stack->frames[i];
		bool passing =
			comes_and_goes(table, frame) || (table_is_own(table, frame) && !stack->owners[i]);

		if (after_caller && (passing || (roles[frame] & ROLE_CALLEE)))
			return true;
		after_caller = roles[frame] & ROLE_CALLER;
	}
	return after_caller;
}

int moved_mark_neighbours(const struct table *table, const struct suspect_key *key, bool *neighbours)
{
	auto_free uint8_t *roles = calloc(table->frames.count, sizeof(*roles));
	bool outermost = false;

	if (!roles)
		return -ENOMEM;
	vec_for_each(stack, &table->stacks) {
		int at = suspect_find(key, stack);

		neighbours[stack - table->stacks.items] = at < 0;
		if (at >= 0 && stack->realm == REALM_CODE)
			outermost |= mark_roles(table, stack, at, roles);
	}
	vec_for_each(stack, &table->stacks) {
		bool *mark = &neighbours[stack - table->stacks.items];

		*mark = *mark && is_neighbour(table, stack, roles, outermost);
	}
	return 0;
}
