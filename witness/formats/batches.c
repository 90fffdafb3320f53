#include "witness/formats/batches.h"

#include <math.h>

#define STUDENT_T_95 2.12
_Static_assert(BATCH_COUNT == 17, "STUDENT_T_95 is for 16 degrees of freedom");

int batches_index(const struct profile *profile, uint32_t labels)
{
	size_t count;
	const struct profile_label *label = profile_labels(profile, labels, &count);

	for (; count > 0; count--, label++)
		if (label->number >= 1 && label->number <= BATCH_COUNT &&
		    equals(profile_string(profile, label->key), LABEL_BATCH))
			return label->number - 1;
	return -ENOENT;
}

bool batches_split(const struct profile *profile)
{
	for (size_t id = 0; id < profile_sample_count(profile); id++)
		if (batches_index(profile, profile_sample(profile, id)->labels) < 0)
			return false;
	return profile_sample_count(profile) > 0;
}

double batches_total(const struct batches *batches)
{
	double total = 0;

	for (size_t i = 0; i < BATCH_COUNT; i++)
		total += batches->sums[i];
	return total;
}

/* A window too short to reach every batch leaves zeros, which widen this: few draws never look certain. */
double batches_variance(const struct batches *batches)
{
	double mean = batches_total(batches) / BATCH_COUNT, squares = 0;

	for (size_t i = 0; i < BATCH_COUNT; i++)
		squares += (batches->sums[i] - mean) * (batches->sums[i] - mean);
	return squares * BATCH_COUNT / (BATCH_COUNT - 1);
}

/* By the cube-root approximation, `deviations` from the middle. */
static double gamma_quantile(double shape, double deviations)
{
	return shape * pow(MAX(1 - 1 / (9 * shape) + deviations / (3 * sqrt(shape)), 0), 3);
}

/*
 * The total is as uncertain as a count of so many equal lumps, and gets the interval of such a count. That
 * is Student's interval when the lumps are many, and reaches far upwards when they are few.
 */
struct interval batches_interval(const struct batches *batches)
{
	double total = batches_total(batches), lump = batches_variance(batches) / total;

	if (lump == 0)
		return (struct interval){ total, total };
	return (struct interval){ lump * gamma_quantile(total / lump, -STUDENT_T_95),
				  lump * gamma_quantile(total / lump + 1, STUDENT_T_95) };
}
