#include "witness/formats/batches.h"

#include <math.h>

#define STUDENT_T_95 2.12
_Static_assert(BATCH_COUNT == 17, "STUDENT_T_95 is for 16 degrees of freedom");
/* A sample of a long tail usually shows less skew than the tail has. */
#define SKEW_MARGIN 2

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

static double deviation_sum(const struct batches *batches, int power)
{
	double mean = batches_total(batches) / BATCH_COUNT, sum = 0;

	for (size_t i = 0; i < BATCH_COUNT; i++)
		sum += __builtin_powi(batches->sums[i] - mean, power);
	return sum;
}

/* A window too short to reach every batch leaves zeros, which widen this: few draws never look certain. */
double batches_variance(const struct batches *batches)
{
	return deviation_sum(batches, 2) * BATCH_COUNT / (BATCH_COUNT - 1);
}

/* By the cube-root approximation, `deviations` from the middle. */
static double gamma_quantile(double mean, double variance, double deviations)
{
	double spread = sqrt(variance) / (3 * mean);

	return mean * pow(MAX(1 - spread * spread + deviations * spread, 0), 3);
}

/*
 * A gamma interval, whose upper end allows for one more lump than was seen. A lump is as large as the spread
 * or the skew suggests. With plenty of even data this is Student's interval; with little it reaches far up.
 */
struct interval batches_interval(const struct batches *batches)
{
	double total = batches_total(batches), variance = batches_variance(batches);

	if (variance == 0)
		return (struct interval){ total, total };

	double lump =
		MAX(variance / total, SKEW_MARGIN * deviation_sum(batches, 3) / deviation_sum(batches, 2));

	return (struct interval){ gamma_quantile(total, variance, -STUDENT_T_95),
				  gamma_quantile(total + lump, variance + lump * lump, STUDENT_T_95) };
}
