/* The test of an amount: did it move by more than sampling, reruns and a different load explain? */
#pragma once

#include "witness/diff/search.h"

/* One run's estimate of an amount, and what it was measured over. */
struct amount {
	double total, variance;
	double coverage; /* the part of the window in which it would have been seen */
	double duration_sec;
	double work, work_variance; /* units of work done; the variance is relative */
};

/* How an amount behaves when nothing has changed. */
struct habit {
	double noise;	       /* relative spread between runs */
	double load_powers[2]; /* its rate may follow the rate of work to any power between these */
	bool is_count;
	bool may_be_exact; /* some of it is seen whatever the coverage */
};

/* The amounts of all runs: bases, then heads. */
struct series {
	const struct amount *runs;
	size_t first_head, count;
	const struct habit *habit;
};

struct movement {
	double z;		     /* signed; 0 when the load could explain it */
	double excess_per_sec;	     /* signed; what the load does not explain */
	double per_work[SIDE_COUNT]; /* as measured */
	double margin;		     /* half of the 95% interval of the change in `per_work` */
	double distinctness;	     /* greatest for a sum that has all of a change and little else */
};

/* Compares the bases with all heads, or with the first if that shows more. */
struct movement amount_compare(const struct series *series);

enum standing amount_standing(const struct series *series, const struct movement *change);
