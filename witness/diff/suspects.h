/* The sets of stacks that one edit could have changed, and their samples. */
#pragma once

#include "witness/diff/shift.h"

enum suspect_kind {
	SUSPECT_SELF,  /* the work charged to `owner` */
	SUSPECT_CALL,  /* what `owner` spends in `frame`, with no other owner between them */
	SUSPECT_TOTAL, /* `frame`, for all its callers */
};

struct suspect_key {
	uint32_t kind, owner, frame;
};

struct suspect {
	struct suspect_key key;
	double squares;
	size_t stamp;
	bool examined;
};

struct suspects {
	const struct table *table;
	double share_min; /* frames with less are never suspects */

	struct intern keys;
	vec_of(struct suspect) all;
	vec_of(double) cells;
	size_t stamp;
};

/* Counts the stack for every suspect that it belongs to, or with a `sign` of -1 takes it out. */
int suspects_add(struct suspects *suspects, const struct stack *stack, double sign);
void suspects_free(struct suspects *suspects);

/* Valid until the next stack is added. */
struct tally suspects_tally(const struct suspects *suspects, const struct suspect *suspect);

/* The position of the suspect's frame (for SUSPECT_SELF its owner) in a stack that belongs to it, or -1. */
int suspect_find(const struct suspect_key *key, const struct stack *stack);
