/*
 * Which frames work is charged to. An owner is a first-party frame that both sides have in that place, so
 * a function that was inlined, split off or renamed leaves its work with its caller on both sides.
 */
#pragma once

#include "witness/diff/table.h"

/* Settles which frames are first-party, in a table of one side or two. Returns 1 if none were found, or 0. */
int owners_settle_origins(struct table *table);

/* The same, and then each stack's owners. With no first-party code, any function may be one. */
int owners_assign(struct table *table);

/* Whether only one side had CPUs to spare for its garbage collector. */
bool owners_spare_cpus_differ(const struct table *table);

/* The nearest owner above that position, or NO_FRAME. */
static inline uint32_t owner_above(const struct stack *stack, size_t position)
{
	while (position-- > 0)
		if (stack->owners[position])
			return stack->frames[position];
	return NO_FRAME;
}
