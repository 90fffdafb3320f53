/* The state of a search, which its steps share. */
#pragma once

#include <math.h>

#include "witness/diff/search.h"
#include "witness/diff/suspects.h"

/* For a question that is asked once, about a change that has been found already. */
#define Z_SUPPORT 2.0
#define Z_95 1.96
/* Work that the base did not do at all is telling at a smaller size: no noise makes something of nothing. */
#define NEW_WORK_FACTOR 0.7

/* A function on this share of stacks drives the program. */
#define DRIVER_SHARE 0.8

/* Some of the stacks, and their samples. */
struct selection {
	bool *marks; /* by stack */
	struct tally tally;
};

struct inquest {
	const struct table *table;
	const struct conditions *conditions;
	struct noise noise;
	double effect_min;
	double z_self, z_other, z_total; /* thresholds: for SUSPECT_SELF, the other kinds, and totals */
	size_t first_head;

	struct suspects suspects;
	struct selection open;	  /* code that no cause has accounted for: what a part is held against */
	struct selection members; /* the part in hand */
	struct selection wider;	  /* the members and some others */
};

/* Counts the stacks that are marked. */
void inquest_count(const struct inquest *inquest, struct selection *selection);

/* The first head counts alone too, so that a finding which later heads dilute is withdrawn in words. */
struct shift inquest_measure(const struct inquest *inquest, const struct tally *part,
			     const struct tally *whole, const struct noise *noise);

/* Head over base, for the share of the open stacks outside `part`. */
double inquest_scale_outside(const struct inquest *inquest, const struct tally *part);

/* What is left of the members' change in `wider`, all counted in the direction of that change. */
struct remainder {
	double size, part, z;
};

/* Adds the members to the marks of `wider`, takes out what is not open, and counts it. */
struct remainder inquest_widen(struct inquest *inquest);
void inquest_adopt_wider(struct inquest *inquest);

static inline size_t inquest_id(const struct inquest *inquest, const struct stack *stack)
{
	return stack - inquest->table->stacks.items;
}

static inline double inquest_mean_share(const struct inquest *inquest, const struct tally *tally)
{
	return (tally_share(tally, inquest->table, BASE) + tally_share(tally, inquest->table, HEAD)) / 2;
}

static inline double inquest_change(const struct inquest *inquest, const struct tally *tally)
{
	return tally_share(tally, inquest->table, HEAD) - tally_share(tally, inquest->table, BASE);
}

static inline bool inquest_is_new(const struct inquest *inquest, const struct tally *tally)
{
	double share[] = { tally_share(tally, inquest->table, BASE),
			   tally_share(tally, inquest->table, HEAD) };

	return is_one_sided(share) && share[HEAD] > share[BASE];
}
