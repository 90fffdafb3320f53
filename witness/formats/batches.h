/* How far to trust a sum of samples, from its spread across the batches of LABEL_BATCH. */
#pragma once

#include "common/axis.h"
#include "common/profile.h"

/* One sum, split by batch. A batch in which nothing was seen counts, as zero. */
struct batches {
	double sums[BATCH_COUNT];
};

struct interval {
	double low, high;
};

/* An index into `sums` for a sample with these labels, or -ENOENT. */
int batches_index(const struct profile *profile, uint32_t labels);

/* Whether the profile has samples, and each has a batch. */
bool batches_split(const struct profile *profile);

double batches_total(const struct batches *batches);

/* The square of the total's standard error, with BATCH_COUNT - 1 degrees of freedom. */
double batches_variance(const struct batches *batches);

/* The 95% interval of a total, which must be above zero. */
struct interval batches_interval(const struct batches *batches);
