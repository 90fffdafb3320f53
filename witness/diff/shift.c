#include "witness/diff/shift.h"

#include <math.h>

/* The assumed noise counts for as many replicates beside the noise that replicates show. */
#define PRIOR_WEIGHT 3

/* No edit reaches the inside of a library, yet a small hot spot there, such as a hash table, can double. */
#define HOT_SPOT_SHARE_MAX 0.08
#define BISECTION_STEPS 40

struct pool {
	double part, whole;
	double inverse_runs; /* 1/k for k runs of equal size */
};

/* The share to which a stack's own noise is proportional. Noise scales work, and hardly makes it anew. */
static double exposure(double base, double head, bool in_library)
{
	double share = MAX(sqrt(base * head), (base + head) / 4);

	return share + in_library * MIN(share, HOT_SPOT_SHARE_MAX);
}

void tally_add(struct tally *tally, const struct table *table, const struct stack *stack, double sign)
{
	bool in_library = !stack->depth || !table_is_own(table, stack->frames[stack->depth - 1]);
	double share = exposure(stack->share[BASE], stack->share[HEAD], in_library);

	for (size_t run = 0; run < table->run_count; run++)
		tally->samples[run] += sign * stack->samples[run];
	tally->squares += sign * share * share;
}

void tally_clear(struct tally *tally, const struct table *table)
{
	memset(tally->samples, 0, table->run_count * sizeof(*tally->samples));
	tally->squares = 0;
}

double tally_share(const struct tally *tally, const struct table *table, enum side side)
{
	double sum = 0;

	for (size_t run = 0; run < table->run_count; run++)
		if (table->runs[run].side == side)
			sum += tally->samples[run];
	return MAX(sum, 0) / table->samples[side];
}

static double surprise(double seen, double expected)
{
	return seen > 0 && expected > 0 ? seen * log(seen / expected) : 0;
}

static double pooled_share(const struct pool pools[SIDE_COUNT])
{
	return (pools[BASE].part + pools[HEAD].part) / (pools[BASE].whole + pools[HEAD].whole);
}

/* A likelihood-ratio test of two proportions, deflated by the variance that one run's share has anyway. */
static struct shift compare_pools(const struct pool pools[SIDE_COUNT], double run_variance, double bias)
{
	double p = pooled_share(pools), sampling = 0, rerun = pow(bias * p * (1 - p), 2);
	struct shift shift = {};

	for (const struct pool *pool = pools; pool < pools + SIDE_COUNT; pool++) {
		shift.share[pool - pools] = pool->part / pool->whole;
		shift.evidence += 2 * (surprise(pool->part, pool->whole * p) +
				       surprise(pool->whole - pool->part, pool->whole * (1 - p)));
		sampling += p * (1 - p) / pool->whole;
		rerun += run_variance * pool->inverse_runs;
	}
	shift.deviation = sqrt(sampling + rerun);
	if (sampling > 0 && shift.evidence > 0) {
		shift.z = copysign(sqrt(shift.evidence * sampling) / shift.deviation,
				   shift.share[HEAD] - shift.share[BASE]);
	}
	return shift;
}

/* `part_squares` and `rest_squares` are in shares of the whole. */
static double assumed_variance(const struct noise *noise, double p, double part_squares, double rest_squares)
{
	double q = p * (1 - p);

	return pow(noise->common * q, 2) + noise->erratic * q +
	       pow(noise->stack, 2) * (part_squares * pow(1 - p, 2) + rest_squares * p * p);
}

static bool is_compared(const struct table *table, size_t run, size_t head)
{
	return table->runs[run].side == BASE || head == ALL_HEADS || run == head;
}

/* Weighs the assumed variance against what runs of the same version show beyond sampling error. */
static double blend_with_replicates(const struct table *table, const struct tally *part,
				    const struct tally *whole, const struct pool pools[SIDE_COUNT],
				    size_t head, double assumed)
{
	double excess = 0, freedom = 0, p = pooled_share(pools);

	for (size_t run = 0; run < table->run_count; run++) {
		const struct pool *pool = &pools[table->runs[run].side];
		double size = whole->samples[run], mean = pool->part / pool->whole;
		double weight = 1 - size / pool->whole;

		/* Replicates that hardly have the part say nothing of how it varies. */
		if (!is_compared(table, run, head) || size < 1 || mean < p / 4)
			continue;
		excess += pow(part->samples[run] / size - mean, 2) - weight * mean * (1 - mean) / size;
		freedom += weight;
	}
	return (PRIOR_WEIGHT * assumed + MAX(excess, 0)) / (PRIOR_WEIGHT + freedom);
}

struct shift shift_measure(const struct table *table, const struct tally *part, const struct tally *whole,
			   const struct noise *noise, size_t head)
{
	struct pool pools[SIDE_COUNT] = {};

	for (size_t run = 0; run < table->run_count; run++) {
		struct pool *pool = &pools[table->runs[run].side];

		if (!is_compared(table, run, head))
			continue;
		pool->part += MAX(MIN(part->samples[run], whole->samples[run]), 0);
		pool->whole += whole->samples[run];
		pool->inverse_runs += pow(whole->samples[run], 2);
	}
	if (pools[BASE].whole < 1 || pools[HEAD].whole < 1)
		return (struct shift){};
	for (struct pool *pool = pools; pool < pools + SIDE_COUNT; pool++)
		pool->inverse_runs /= pow(pool->whole, 2);

	double extent = pow((tally_share(whole, table, BASE) + tally_share(whole, table, HEAD)) / 2, 2);
	double assumed = assumed_variance(noise, pooled_share(pools), MAX(part->squares, 0) / extent,
					  MAX(whole->squares - part->squares, 0) / extent);

	return compare_pools(pools, blend_with_replicates(table, part, whole, pools, head, assumed),
			     noise->bias);
}

double shift_detectable(const struct table *table, const struct noise *noise, double share, double z,
			double scale)
{
	struct pool pools[SIDE_COUNT] = { { .whole = table->samples[BASE] * scale },
					  { .whole = table->samples[HEAD] * scale } };
	double low = 0, high = 1 - share;

	for (const struct run *run = table->runs; run < table->runs + table->run_count; run++)
		pools[run->side].inverse_runs += pow(run->samples / table->samples[run->side], 2);
	pools[BASE].part = share * pools[BASE].whole;
	for (int step = 0; step < BISECTION_STEPS; step++) {
		double growth = (low + high) / 2;

		pools[HEAD].part = (share + growth) * pools[HEAD].whole;

		double squares = pow(exposure(share, share + growth, false), 2);
		double variance = assumed_variance(noise, pooled_share(pools), squares, 0);

		*(compare_pools(pools, variance, noise->bias).z >= z + Z_FOUR_IN_FIVE ? &high : &low) =
			growth;
	}
	return high < 1 - share ? high : 1;
}

double shift_threshold(double probability)
{
	double low = 0, high = 10;

	for (int step = 0; step < BISECTION_STEPS; step++) {
		double z = (low + high) / 2;

		*(erfc(z / M_SQRT2) > probability ? &low : &high) = z;
	}
	return high;
}
