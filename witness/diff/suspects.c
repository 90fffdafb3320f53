#include "witness/diff/suspects.h"

static int find_or_add(struct suspects *suspects, struct suspect_key key)
{
	size_t runs = suspects->table->run_count;
	int id = intern_add(&suspects->keys, &key, sizeof(key));

	if (id < 0 || (size_t)id < suspects->all.count)
		return id;
	if (vec_push(&suspects->all, (struct suspect){ key }) < 0 || vec_reserve(&suspects->cells, runs) < 0)
		return -ENOMEM;
	while (runs--)
		suspects->cells.items[suspects->cells.count++] = 0;
	return id;
}

static int count_for(struct suspects *suspects, struct suspect_key key, const struct stack *stack,
		     double sign)
{
	int id = find_or_add(suspects, key);

	if (id < 0)
		return id;

	struct suspect *suspect = &suspects->all.items[id];
	struct tally tally = suspects_tally(suspects, suspect);

	/* Recursion brings a stack here more than once. */
	if (suspect->stamp != suspects->stamp)
		tally_add(&tally, suspects->table, stack, sign);
	suspect->stamp = suspects->stamp;
	suspect->squares = tally.squares;
	return 0;
}

int suspects_add(struct suspects *suspects, const struct stack *stack, double sign)
{
	uint32_t owner = NO_FRAME;
	bool below_script = false;
	int result = 0;

	suspects->stamp++;
	for (size_t i = 0; result == 0 && i < stack->depth; i++) {
		uint32_t id = stack->frames[i];
		const struct frame *frame = &suspects->table->frames.items[id];

		/* Where an interpreter spends a function's time follows the layout of each process's heap. */
		bool is_machinery = below_script && frame->in_interpreter;

		below_script |= frame->in_script;
		if (MAX(frame->share[BASE], frame->share[HEAD]) >= suspects->share_min && id != owner &&
		    !frame->gap && !is_machinery) {
			result = count_for(suspects, (struct suspect_key){ SUSPECT_TOTAL, NO_FRAME, id },
					   stack, sign);
			if (result == 0 && owner != NO_FRAME)
				result = count_for(suspects, (struct suspect_key){ SUSPECT_CALL, owner, id },
						   stack, sign);
		}
		owner = stack->owners[i] ? id : owner;
	}
	if (result < 0 || owner == NO_FRAME)
		return result;
	return count_for(suspects, (struct suspect_key){ SUSPECT_SELF, owner, owner }, stack, sign);
}

void suspects_free(struct suspects *suspects)
{
	intern_free(&suspects->keys);
	vec_free(&suspects->all);
	vec_free(&suspects->cells);
}

struct tally suspects_tally(const struct suspects *suspects, const struct suspect *suspect)
{
	size_t id = suspect - suspects->all.items;

	return (struct tally){ &suspects->cells.items[id * suspects->table->run_count], suspect->squares };
}

int suspect_find(const struct suspect_key *key, const struct stack *stack)
{
	uint32_t owner = NO_FRAME;

	if (key->kind == SUSPECT_SELF)
		return stack->owner == key->owner ? stack_find(stack, key->owner) : -1;
	for (size_t i = 0; i < stack->depth; i++) {
		if (stack->frames[i] == key->frame && (key->kind == SUSPECT_TOTAL || owner == key->owner))
			return i;
		owner = stack->owners[i] ? stack->frames[i] : owner;
	}
	return -1;
}
