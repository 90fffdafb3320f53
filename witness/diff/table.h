/* One sample type of several runs, as one table of stacks whose frames match across builds. */
#pragma once

#include "common/profile.h"
#include "witness/diff/origin.h"

#define NO_FRAME UINT32_MAX

enum side {
	BASE,
	HEAD,
	SIDE_COUNT,
};

/* A frame of a location, with the place in the source that the frame's name leaves out. */
struct site {
	uint32_t frame, function, line;
};

struct run {
	const struct profile *profile;
	size_t type;
	enum side side;
	double samples, duration_sec; /* the duration is 0 when not known */

	/* Filled in by table_build(). */
	double total;
	vec_of(struct site) sites;   /* by location, outermost first */
	vec_of(uint32_t) first_site; /* by location, and one more for the end */
};

struct frame {
	enum origin origin;
	enum realm realm;
	bool bare;   /* it has no module and no namespace */
	bool fickle; /* one run has it and another has next to none of it */
	bool gap;    /* stands for frames that are not known */
	bool unnamed;
	bool in_script, in_interpreter;
	bool blind;		  /* unnamed, and not to be told from the rest of its module */
	double share[SIDE_COUNT]; /* of the stacks that hold it */
};

struct stack {
	const uint32_t *frames; /* root first, with no frame twice in a row */
	bool *owners;		/* by position: whether work below is charged to that frame; see owners.h */
	uint32_t depth, owner;	/* the deepest owner, or NO_FRAME */
	enum realm realm;
	bool broken;
	const double *samples; /* by run */
	double share[SIDE_COUNT];
};

struct table {
	struct run *runs; /* bases, then heads, oldest first; not owned, but freed of what is filled in */
	size_t run_count;
	double samples[SIDE_COUNT];
	bool shows_inlining; /* every run has frames for inlined calls */

	struct intern names, paths;
	vec_of(struct frame) frames; /* by name */
	vec_of(struct stack) stacks; /* by path */
	vec_of(double) cells;
	bool *owners;
};

/* Fills in a table that has only its runs set. Free it whether or not this succeeds. */
int table_build(struct table *table, struct origin_rules *rules, struct error *error);
void table_free(struct table *table);

bool table_is_timed(const struct table *table);

/* Head over base, for the total value of a run, or of a second if the runs are timed. */
double table_scale_of_totals(const struct table *table, bool per_second);

static inline const char *table_name(const struct table *table, uint32_t frame)
{
	return intern_key(&table->names, frame);
}

static inline bool table_is_own(const struct table *table, uint32_t frame)
{
	return frame != NO_FRAME && table->frames.items[frame].origin == ORIGIN_OWN;
}

/* Whether one side has next to nothing of what the other has. */
static inline bool is_one_sided(const double share[SIDE_COUNT])
{
	return MIN(share[BASE], share[HEAD]) <= MAX(share[BASE], share[HEAD]) / 10;
}

/* The position of the frame's deepest occurrence, or -1. */
static inline int stack_find(const struct stack *stack, uint32_t frame)
{
	int at = (int)stack->depth - 1;

	while (at >= 0 && stack->frames[at] != frame)
		at--;
	return at;
}

struct source {
	const char *file; /* empty when not known */
	uint32_t line;	  /* 0 when not known */
};

/* Where `frame` spends most while it calls `callee`, or anything for NO_FRAME, in the newest run that has it.
 */
int table_find_source(const struct table *table, uint32_t frame, uint32_t callee, struct source *ret);
