#include "witness/diff/totals.h"

#include "witness/diff/standing.h"

/* The logarithm of a cost, or of a ratio of costs. */
struct estimate {
	double value, variance;
};

static double cost_in(const struct inquest *inquest, size_t id)
{
	const struct run *run = &inquest->table->runs[id];

	return MAX(inquest->open.tally.samples[id], 1) / run->samples * run->total;
}

/* Replicates that disagree raise the noise above what is assumed. */
static struct estimate mean_cost(const struct inquest *inquest, size_t first, size_t end, double noise)
{
	double count = end - first, mean = 0, assumed = 0, scatter = 0;

	for (size_t i = first; i < end; i++) {
		mean += log(cost_in(inquest, i)) / count;
		assumed += (1 / MAX(inquest->open.tally.samples[i], 1) + noise * noise) / count;
	}
	for (size_t i = first; i < end; i++)
		scatter += pow(log(cost_in(inquest, i)) - mean, 2) / MAX(count - 1, 1);
	return (struct estimate){ mean, MAX(assumed, scatter) / count };
}

static struct estimate ratio(const struct inquest *inquest, size_t first, size_t end, double noise)
{
	struct estimate base = mean_cost(inquest, 0, inquest->first_head, noise);
	struct estimate head = mean_cost(inquest, first, end, noise);

	return (struct estimate){ head.value - base.value, head.variance + base.variance };
}

static double z_of(struct estimate estimate)
{
	return estimate.value / sqrt(estimate.variance);
}

bool totals_changed(const struct inquest *inquest, double noise, struct cause *ret)
{
	size_t heads = inquest->first_head, end = inquest->table->run_count;
	struct estimate pooled = ratio(inquest, heads, end, noise),
			first = ratio(inquest, heads, heads + 1, noise);
	struct estimate change = fabs(z_of(first)) > fabs(z_of(pooled)) ? first : pooled;
	double base = tally_share(&inquest->open.tally, inquest->table, BASE),
	       head = base * exp(change.value);
	struct votes votes = {};

	if (fabs(z_of(change)) < inquest->z_total || fabs(head - base) < inquest->effect_min)
		return false;
	for (size_t i = heads; i < end; i++) {
		struct estimate alone = ratio(inquest, i, i + 1, noise);

		votes_cast(&votes, change.value, alone.value, sqrt(alone.variance));
	}
	*ret = (struct cause){ .kind = CAUSE_OVERALL,
			       .standing = votes_standing(votes),
			       .blame = { NO_FRAME, NO_FRAME },
			       .share = { base, head },
			       .margin = Z_95 * sqrt(change.variance) * head,
			       .z = z_of(change) };
	return true;
}

double totals_detectable(const struct inquest *inquest, double noise)
{
	struct estimate pooled = ratio(inquest, inquest->first_head, inquest->table->run_count, noise);

	return expm1((inquest->z_total + Z_FOUR_IN_FIVE) * sqrt(pooled.variance));
}
