/* Finds the causes of the difference in one table of stacks, one at a time. */
#pragma once

#include "witness/diff/blame.h"

enum load {
	LOAD_SAME,
	LOAD_UNSURE, /* the totals differ, and there are no durations to tell why */
	LOAD_DIFFERENT,
};

struct conditions {
	double false_alarm_rate;
	enum load load;
	bool same_work;	     /* totals compare too */
	bool waiting;	     /* the values are time spent waiting, which depends on more than the program */
	double broken_shift; /* a change in the share of broken stacks that is more than chance, or 0 */
};

enum cause_kind {
	CAUSE_CODE,
	CAUSE_LIBRARY,
	CAUSE_KERNEL,
	CAUSE_GC,
	CAUSE_JIT,
	CAUSE_OVERALL,
};

enum standing {
	STANDING_UNCONFIRMED,
	STANDING_CONFIRMED,
	STANDING_WITHDRAWN,
};

struct cause {
	enum cause_kind kind;
	enum standing standing;
	struct blame blame;
	double share[SIDE_COUNT]; /* for CAUSE_OVERALL, of the base's total */
	double margin;		  /* half of the 95% interval of the change */
	double z;
	size_t strongest_head; /* the run that shows it best */
};

struct outcome {
	vec_of(struct cause) causes;
	double detectable;    /* the growth that a small function would have shown */
	double largest_share; /* of any one function */
	double detectable_in_largest;
	double detectable_in_total; /* relative; 0 when totals were not compared */
	double samples_wanted;	    /* as a multiple of those at hand; 0 when they are enough */
};

/* Returns 0 or -ENOMEM. The caller frees the causes either way. */
int search_causes(const struct table *table, const struct conditions *conditions, struct outcome *outcome);
