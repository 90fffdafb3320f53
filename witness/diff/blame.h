/* Puts a name to stacks that changed: the function to look at, and the callee that holds the change. */
#pragma once

#include "witness/diff/table.h"

struct change {
	const struct table *table;
	const bool *members; /* by stack */
	double scale;	     /* head over base, for the share of code that did not change */
	double sign;
};

struct blame {
	uint32_t function, via; /* frames, or NO_FRAME */
	bool only_call;		/* what changed is the function's use of `via`, and not all its work */
};

/* Whether the stack is work of the function itself and its libraries, or of that one call. */
bool blame_covers(const struct blame *blame, const struct table *table, const struct stack *stack);

/* Starts from a frame that the stacks have in common. Returns 0 or -ENOMEM. */
int blame_from_frame(const struct change *change, uint32_t frame, struct blame *ret);

/* For stacks of one realm: `via` is the frame that enters it, `function` first-party code behind most of it.
 */
int blame_realm(const struct change *change, struct blame *ret);
