/* The test: did one part of a profile move against the rest by more than sampling and reruns explain? */
#pragma once

#include "witness/diff/table.h"

#define ALL_HEADS SIZE_MAX
#define Z_FOUR_IN_FIVE 0.84

/* The samples of a set of stacks. */
struct tally {
	double *samples; /* by run */
	double squares;	 /* how exposed it is to the noise of single stacks: large when a few are hot */
};

/* How far two runs of one version differ, however many samples they have. */
struct noise {
	double common;	/* relative spread of any part's share */
	double stack;	/* relative spread of each stack, which averages out over many */
	double erratic; /* variance as if a run had only 1/erratic samples */
	double bias;	/* relative spread between the two sides, which replicates do not lower */
};

struct shift {
	double share[SIDE_COUNT]; /* of the part, within the whole */
	double z;		  /* signed; standard normal when nothing changed */
	double evidence;	  /* the deviance from sampling alone, for choosing among explanations */
	double deviation;	  /* of the difference of the shares */
};

/* Adds a stack's samples, or with a `sign` of -1 takes them out. */
void tally_add(struct tally *tally, const struct table *table, const struct stack *stack, double sign);
void tally_clear(struct tally *tally, const struct table *table);

/* As a share of everything on that side. */
double tally_share(const struct tally *tally, const struct table *table, enum side side);

/* Compares the bases with all heads or with the run `head`. `whole` includes `part`. */
struct shift shift_measure(const struct table *table, const struct tally *part, const struct tally *whole,
			   const struct noise *noise, size_t head);

/*
 * The growth of a function with that share that would reach `z` four times in five, if every run had
 * `scale` times its samples. 1 when none would.
 */
double shift_detectable(const struct table *table, const struct noise *noise, double share, double z,
			double scale);

/* The z that chance exceeds in either direction with that probability. */
double shift_threshold(double probability);
