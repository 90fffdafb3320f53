#include "witness/diff/amount.h"

#include "witness/diff/standing.h"

/* The spread of a few batches is itself uncertain, and may be too low by chance. */
#define VARIANCE_ALLOWANCE 1.4

struct range {
	size_t first, end;
};

/* Some runs as one. A sum is as uncertain as a count of equal lumps. */
struct pool {
	double total, lump, coverage, duration_sec;
	double span, rate;
	double noise;	/* relative variance that sampling does not account for */
	double scatter; /* variance of the rate, where the runs disagree beyond sampling */
};

static double span_of(const struct amount *run, double power)
{
	return run->duration_sec * pow(run->work / run->duration_sec, power);
}

static struct pool pool_runs(const struct series *series, struct range range, double power)
{
	const struct amount *first = series->runs + range.first, *end = series->runs + range.end;
	double count = range.end - range.first, variance = 0;
	struct pool pool = {};

	for (const struct amount *run = first; run < end; run++) {
		pool.total += run->total;
		variance += run->variance;
		pool.coverage += run->coverage / count;
		pool.duration_sec += run->duration_sec;
		pool.span += span_of(run, power);
		pool.noise +=
			(pow(series->habit->noise, 2) + power * power * run->work_variance) / count / count;
	}
	pool.rate = pool.total / pool.span;
	pool.lump =
		MAX(pool.total > 0 ? VARIANCE_ALLOWANCE * variance / pool.total : 0, series->habit->is_count);
	for (const struct amount *run = first; count > 1 && run < end; run++) {
		double span = span_of(run, power);

		pool.scatter += pow(run->total / span - pool.rate, 2) / (count - 1) / count -
				run->variance / pow(span * count, 2);
	}
	pool.scatter = MAX(pool.scatter, 0);
	return pool;
}

/* A side that saw little or nothing is no surer than the other would have been with its coverage. */
static double lump_beside(const struct pool *pool, const struct pool *other, const struct habit *habit)
{
	double thinning = MAX(other->coverage / pool->coverage, habit->may_be_exact);

	return MAX(pool->lump, other->lump * thinning);
}

/* The likelihood ratio of two Poisson counts: of each total in its lumps. */
static double deviance(const struct pool pools[SIDE_COUNT], const double lumps[SIDE_COUNT])
{
	double common = (pools[BASE].total / lumps[BASE] + pools[HEAD].total / lumps[HEAD]) /
			(pools[BASE].span / lumps[BASE] + pools[HEAD].span / lumps[HEAD]);
	double sum = 0;

	for (enum side side = BASE; side < SIDE_COUNT; side++)
		if (pools[side].total > 0)
			sum += 2 * pools[side].total / lumps[side] * log(pools[side].rate / common);
	return MAX(sum, 0);
}

static struct movement compare_at(const struct series *series, struct range from, struct range to,
				  double power)
{
	struct pool pools[] = { pool_runs(series, from, power), pool_runs(series, to, power) };
	const struct pool *base = &pools[BASE], *head = &pools[HEAD];
	double lumps[] = { lump_beside(base, head, series->habit), lump_beside(head, base, series->habit) };
	double gap = head->rate - base->rate;
	struct movement change = { .per_work = { base->rate, head->rate } };

	if (gap == 0)
		return change;

	/* Each source of doubt alone would give a z. They add as variances do. */
	double doubt = base->scatter / (gap * gap), variance = base->scatter;

	if (lumps[BASE] > 0)
		doubt += 1 / deviance(pools, lumps);
	if (base->rate > 0 && head->rate > 0)
		doubt += (base->noise + head->noise) / pow(log(head->rate / base->rate), 2);
	for (const struct pool *pool = pools; pool < pools + SIDE_COUNT; pool++)
		variance += pool->rate * (pool->lump / pool->span + pool->rate * pool->noise);
	change.z = copysign(1 / sqrt(MAX(doubt, 1e-6)), gap);
	change.excess_per_sec = gap * head->span / head->duration_sec;
	change.margin = Z_95 * sqrt(variance);
	change.distinctness = deviance(pools, (double[]){ base->span, head->span });
	return change;
}

/* The load gets the benefit of the doubt. */
static struct movement compare_ranges(const struct series *series, struct range from, struct range to)
{
	struct movement low = compare_at(series, from, to, series->habit->load_powers[0]);
	struct movement high = compare_at(series, from, to, series->habit->load_powers[1]);
	struct movement change = compare_at(series, from, to, 1);
	bool agree = low.z * high.z > 0;

	change.z = agree * copysign(MIN(fabs(low.z), fabs(high.z)), low.z);
	change.excess_per_sec =
		agree * copysign(MIN(fabs(low.excess_per_sec), fabs(high.excess_per_sec)), low.z);
	return change;
}

static struct range only(size_t run)
{
	return (struct range){ run, run + 1 };
}

static struct range bases(const struct series *series)
{
	return (struct range){ 0, series->first_head };
}

struct movement amount_compare(const struct series *series)
{
	struct movement first = compare_ranges(series, bases(series), only(series->first_head));

	if (series->first_head + 1 == series->count)
		return first;

	struct movement pooled =
		compare_ranges(series, bases(series), (struct range){ series->first_head, series->count });

	return fabs(first.z) > fabs(pooled.z) ? first : pooled;
}

enum standing amount_standing(const struct series *series, const struct movement *change)
{
	double sign = copysign(1, change->z), best_z = -INFINITY;
	size_t best = series->first_head;
	struct votes votes = {};

	for (size_t head = series->first_head; head < series->count; head++) {
		double z = sign * compare_ranges(series, bases(series), only(head)).z;

		best = z > best_z ? head : best;
		best_z = MAX(z, best_z);
	}
	for (size_t head = series->first_head; head < series->count; head++) {
		struct movement alone = compare_ranges(series, bases(series), only(head));
		double part = alone.excess_per_sec / change->excess_per_sec;

		if (part >= 1.0 / 3 && sign * alone.z >= Z_SUPPORT)
			votes.shown++;
		else if (part < 0.5 && sign * compare_at(series, only(head), only(best), 1).z >= Z_SUPPORT)
			votes.denied++;
	}
	return votes_standing(votes);
}
