#include "witness/diff/blame.h"

#include <math.h>

#include "witness/diff/shift.h"

/* The part of a change that one frame must hold for the blame to pass to it. */
#define CALLER_PART 0.8
#define CALLEE_PART 0.7
#define VIA_PART 0.4
#define DIFFERENCE_Z 2.5
#define STEPS_MAX 256

enum relation {
	OWN_CALLER,
	OWN_CALLEE,
	DIRECT_CALLEE,
	REALM_ENTRY,
};

struct inquiry {
	const struct change *change;
	const struct table *table;
	double *growth; /* by frame */
	struct tally through, all;
};

static uint32_t next_own(const struct table *table, const struct stack *stack, int at, int step)
{
	for (at += step; at >= 0 && at < (int)stack->depth; at += step)
		if (table_is_own(table, stack->frames[at]))
			return stack->frames[at];
	return NO_FRAME;
}

static uint32_t relative(const struct table *table, const struct stack *stack, uint32_t frame,
			 enum relation relation)
{
	int at = frame == NO_FRAME ? 0 : stack_find(stack, frame);

	if (at < 0)
		return NO_FRAME;
	/* A function that is called back by a library, as its closures are, is still in that call. */
	for (int above = at - 1; relation != OWN_CALLEE && above >= 0 && table_is_own(table, frame);
	     above--) {
		if (stack->frames[above] == frame)
			at = above;
		else if (table_is_own(table, stack->frames[above]))
			break;
	}
	if (relation == OWN_CALLER || relation == OWN_CALLEE)
		return next_own(table, stack, at, relation == OWN_CALLER ? -1 : 1);
	if (relation == DIRECT_CALLEE)
		return at + 1 < (int)stack->depth ? stack->frames[at + 1] : NO_FRAME;
	while (at < (int)stack->depth && table->frames.items[stack->frames[at]].realm == REALM_CODE)
		at++;
	return at < (int)stack->depth ? stack->frames[at] : NO_FRAME;
}

bool blame_covers(const struct blame *blame, const struct table *table, const struct stack *stack)
{
	if (!blame->only_call)
		return next_own(table, stack, stack->depth, -1) == blame->function;
	return relative(table, stack, blame->function,
			table_is_own(table, blame->via) ? OWN_CALLEE : DIRECT_CALLEE) == blame->via;
}

/* The frame in that relation to `frame` that holds at least `part` of the change, or NO_FRAME. */
static uint32_t holder(struct inquiry *inquiry, uint32_t frame, enum relation relation, double part)
{
	const struct change *change = inquiry->change;
	const struct table *table = inquiry->table;
	uint32_t best = 0;
	double sum = 0;

	memset(inquiry->growth, 0, table->frames.count * sizeof(*inquiry->growth));
	vec_for_each(stack, &table->stacks) {
		if (!change->members[stack - table->stacks.items])
			continue;

		double growth = change->sign * (stack->share[HEAD] - change->scale * stack->share[BASE]);
		uint32_t other = relative(table, stack, frame, relation);

		sum += growth;
		if (other != NO_FRAME)
			inquiry->growth[other] += growth;
	}
	for (uint32_t other = 0; other < table->frames.count; other++)
		if (inquiry->growth[other] > inquiry->growth[best])
			best = other;
	return sum > 0 && inquiry->growth[best] >= part * sum ? best : NO_FRAME;
}

/* Whether `helper` changed for `caller` and stayed as it was for its other callers. */
static bool is_steady_for_others(struct inquiry *inquiry, uint32_t caller, uint32_t helper)
{
	const struct table *table = inquiry->table;
	double factors[2], sign = inquiry->change->sign, through[SIDE_COUNT], others[SIDE_COUNT];

	tally_clear(&inquiry->through, table);
	tally_clear(&inquiry->all, table);
	vec_for_each(stack, &table->stacks) {
		if (stack->realm != REALM_CODE || stack_find(stack, helper) < 0)
			continue;
		tally_add(&inquiry->all, table, stack, 1);
		if (relative(table, stack, helper, OWN_CALLER) == caller)
			tally_add(&inquiry->through, table, stack, 1);
	}
	for (enum side side = BASE; side < SIDE_COUNT; side++) {
		double one_sample = 1 / table->samples[side];

		through[side] = tally_share(&inquiry->through, table, side) + one_sample;
		others[side] = tally_share(&inquiry->all, table, side) - through[side] + 2 * one_sample;
	}
	factors[0] = sign * log(through[HEAD] / through[BASE] / inquiry->change->scale);
	factors[1] = sign * log(others[HEAD] / others[BASE] / inquiry->change->scale);

	struct shift shift =
		shift_measure(table, &inquiry->through, &inquiry->all, &(struct noise){}, ALL_HEADS);

	return sign * shift.z >= DIFFERENCE_Z && factors[1] < factors[0] / 2;
}

static struct blame blame_own_code(struct inquiry *inquiry, uint32_t function)
{
	for (int step = 0; step < STEPS_MAX; step++) {
		uint32_t callee = holder(inquiry, function, OWN_CALLEE, CALLEE_PART);

		if (callee == NO_FRAME)
			break;
		if (is_steady_for_others(inquiry, function, callee))
			return (struct blame){ function, callee, true };
		function = callee;
	}
	return (struct blame){ function, holder(inquiry, function, DIRECT_CALLEE, VIA_PART) };
}

static struct blame blame_frame(struct inquiry *inquiry, uint32_t frame)
{
	uint32_t caller = holder(inquiry, frame, OWN_CALLER, CALLER_PART), callee;

	if (table_is_own(inquiry->table, frame)) {
		struct blame blame = blame_own_code(inquiry, frame);

		if (blame.function == frame && caller != NO_FRAME && caller != frame &&
		    holder(inquiry, frame, OWN_CALLEE, CALLEE_PART) == NO_FRAME &&
		    is_steady_for_others(inquiry, caller, frame))
			return (struct blame){ caller, frame, true };
		return blame;
	}
	if (caller != NO_FRAME)
		return blame_own_code(inquiry, caller);
	callee = holder(inquiry, frame, OWN_CALLEE, CALLEE_PART);
	if (callee != NO_FRAME)
		return blame_own_code(inquiry, callee);
	for (int step = 0; step < STEPS_MAX; step++) {
		callee = holder(inquiry, frame, DIRECT_CALLEE, CALLER_PART);
		if (callee == NO_FRAME || inquiry->table->frames.items[callee].unnamed)
			break;
		frame = callee;
	}
	return (struct blame){ frame, holder(inquiry, frame, DIRECT_CALLEE, VIA_PART) };
}

static void inquiry_free(struct inquiry *inquiry)
{
	free(inquiry->growth);
}

static int inquiry_start(struct inquiry *inquiry, const struct change *change)
{
	size_t frames = change->table->frames.count, runs = change->table->run_count;
	double *room = calloc(frames + 2 * runs, sizeof(*room));

	if (!room)
		return -ENOMEM;
	*inquiry =
		(struct inquiry){ change, change->table, room, { room + frames }, { room + frames + runs } };
	return 0;
}

int blame_from_frame(const struct change *change, uint32_t frame, struct blame *ret)
{
	auto_release(inquiry_free) struct inquiry inquiry = {};

	if (inquiry_start(&inquiry, change) < 0)
		return -ENOMEM;
	*ret = blame_frame(&inquiry, frame);
	return 0;
}

int blame_realm(const struct change *change, struct blame *ret)
{
	auto_release(inquiry_free) struct inquiry inquiry = {};

	if (inquiry_start(&inquiry, change) < 0)
		return -ENOMEM;

	uint32_t entry = holder(&inquiry, NO_FRAME, REALM_ENTRY, VIA_PART);

	*ret = (struct blame){ entry == NO_FRAME ? entry : holder(&inquiry, entry, OWN_CALLER, CALLER_PART),
			       entry };
	return 0;
}
