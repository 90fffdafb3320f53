#include "witness/diff/caveats.h"

#include <math.h>

#include "witness/diff/owners.h"

#define LOAD_RATIO_MAX 1.5

#define AMOUNT_RATIO_MAX 2
#define SHARE_WORTH_A_NOTE 0.1
#define SHARE_THAT_BLINDS 0.5
#define SHARE_OF_ANOTHER_PROGRAM 0.75
#define BROKEN_SHIFT_MIN 0.05
#define BROKEN_SHIFT_THAT_BLINDS 0.2

enum load caveats_check_load(struct verdict *verdict, const struct measure *measure,
			     const struct table *table)
{
	bool timed = table_is_timed(table);
	double ratio = table_scale_of_totals(table, timed);

	if (owners_spare_cpus_differ(table)) {
		verdict_note(
			verdict,
			"The load is very different: only one side had CPUs to spare for garbage collection. Shares can move with load, so only larger changes are reported.");
		return LOAD_DIFFERENT;
	}
	if (fabs(log(ratio)) < log(LOAD_RATIO_MAX))
		return LOAD_SAME;
	if (timed)
		verdict_note(
			verdict,
			"The load is very different: the head has %.2g times the base's %s per second. Shares can move with load, so only larger changes are reported.",
			ratio, measure->label);
	else
		verdict_note(
			verdict,
			"The head has %.2g times the base's %s. If both were recorded for as long, the load is very different, and shares can move with load.",
			ratio, measure->label);
	return timed ? LOAD_DIFFERENT : LOAD_UNSURE;
}

void caveats_check_amount(struct verdict *verdict, const struct measure *measure, const struct table *table)
{
	bool timed = table_is_timed(table);
	double ratio = table_scale_of_totals(table, timed);

	if (fabs(log(ratio)) >= log(AMOUNT_RATIO_MAX))
		verdict_note(verdict, "The head has %.3g times the base's %s%s, which shares do not show.",
			     ratio, measure->label, timed ? " per second" : "");
}

/* Whether the work of a stack is in no function that can be followed from one build to another. */
static bool is_blind(const struct table *table, const struct stack *stack)
{
	size_t blind = 0, own = 0;

	for (size_t i = 0; i < stack->depth; i++) {
		const struct frame *frame = &table->frames.items[stack->frames[i]];

		if (frame->origin == ORIGIN_OWN && frame->blind)
			own = 0;
		own += frame->origin == ORIGIN_OWN && !frame->blind;
		blind += frame->blind;
	}
	return (blind || !stack->depth) && !own && (stack->realm == REALM_CODE || stack->realm == REALM_LOST);
}

bool caveats_are_unrelated(const struct table *table)
{
	double alien[SIDE_COUNT] = {};

	vec_for_each(stack, &table->stacks) {
		const struct frame *leaf =
			stack->depth ? &table->frames.items[stack->frames[stack->depth - 1]] : NULL;

		if (stack->owner != NO_FRAME || !leaf || !is_one_sided(leaf->share))
			continue;
		alien[BASE] += stack->share[BASE];
		alien[HEAD] += stack->share[HEAD];
	}
	return MIN(alien[BASE], alien[HEAD]) >= SHARE_OF_ANOTHER_PROGRAM;
}

double caveats_check_stacks(struct verdict *verdict, const struct measure *measure, const struct table *table)
{
	double broken[SIDE_COUNT] = {}, blind[SIDE_COUNT] = {}, lost[SIDE_COUNT] = {};

	vec_for_each(stack, &table->stacks) {
		bool unnamed = stack->realm != REALM_LOST && is_blind(table, stack);

		for (enum side side = BASE; side < SIDE_COUNT; side++) {
			broken[side] += stack->broken * stack->share[side];
			lost[side] += (stack->realm == REALM_LOST) * stack->share[side];
			blind[side] += unnamed * stack->share[side];
		}
	}

	double shift = broken[HEAD] - broken[BASE], most_blind = MAX(blind[BASE], blind[HEAD]);

	if (MAX(broken[BASE], broken[HEAD]) >= SHARE_WORTH_A_NOTE) {
		verdict_note(
			verdict,
			"Stacks are broken for %.0f%% of %s in the base and %.0f%% in the head, so a change may be hidden there.",
			100 * broken[BASE], measure->label, 100 * broken[HEAD]);
		if (fabs(shift) >= BROKEN_SHIFT_THAT_BLINDS ||
		    MAX(lost[BASE], lost[HEAD]) >= SHARE_THAT_BLINDS)
			verdict_doubt(verdict);
	}
	if (most_blind >= SHARE_WORTH_A_NOTE) {
		verdict_note(
			verdict,
			"%.0f%% of %s is in code without symbols, which cannot be matched across builds: keep the symbols to compare it.",
			100 * most_blind, measure->label);
		if (most_blind >= SHARE_THAT_BLINDS)
			verdict_doubt(verdict);
	}
	return fabs(shift) >= BROKEN_SHIFT_MIN ? shift : 0;
}
