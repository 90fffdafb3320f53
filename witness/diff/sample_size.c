#include "witness/diff/sample_size.h"

/* With fewer stacks, round values are as likely to be chance as a sign of scaling. */
#define STACKS_TO_INFER_FROM 20
/* A sampled profile has rare stacks. When even those have this much, values are weights and not counts. */
#define WEIGHT_MIN 1000

/* A column of values that tells how often each stack was drawn. */
struct draws {
	size_t type;
	double value_per_draw;
};

static bool has_unit(const struct profile *profile, size_t type, const char *unit)
{
	return equals(profile_string(profile, profile->types[type].unit), unit);
}

/* The type of that unit nearest to `type`: pprof lists a count just before the quantity that it goes with. */
static int find_partner(const struct profile *profile, size_t type, const char *unit)
{
	size_t nearest[] = { type, has_unit(profile, type, "count") ? type + 1 : type - 1 };

	for (size_t i = 0; i < ARRAY_SIZE(nearest); i++)
		if (nearest[i] < profile->type_count && has_unit(profile, nearest[i], unit))
			return nearest[i];
	for (size_t other = 0; other < profile->type_count; other++)
		if (has_unit(profile, other, unit))
			return other;
	return -ENOENT;
}

static int compare_values(const void *a, const void *b)
{
	return compare_numbers(*(const int64_t *)a, *(const int64_t *)b);
}

static int64_t common_divisor(int64_t a, int64_t b)
{
	return b ? common_divisor(b, a % b) : a;
}

static int infer_value_per_draw(const struct profile *profile, struct draws *draws)
{
	auto_vec vec_of(int64_t) values = {};
	int64_t divisor = 0;

	for (size_t i = 0; i < profile_sample_count(profile); i++) {
		int64_t value = profile_values(profile, i)[draws->type];

		if (value > 0 && vec_push(&values, value) < 0)
			return -ENOMEM;
		divisor = value > 0 ? common_divisor(value, divisor) : divisor;
	}
	draws->value_per_draw = has_unit(profile, draws->type, "count") ? 1 : MAX(divisor, 1);
	if (values.count < STACKS_TO_INFER_FROM)
		return 0;
	vec_sort(&values, compare_values);

	int64_t rare = values.items[values.count / 10];

	if (rare == divisor || rare >= WEIGHT_MIN)
		draws->value_per_draw = rare;
	return 0;
}

static int find_draws(const struct profile *profile, size_t type, struct draws *draws)
{
	const char *period_unit = profile_string(profile, profile->period_type.unit);
	int periodic = find_partner(profile, type, period_unit), count = find_partner(profile, type, "count");

	/* A period that is itself a count says how many events make a sample, which values may not include.
	 */
	if (profile->period > 1 && periodic >= 0 && !equals(period_unit, "count")) {
		*draws = (struct draws){ periodic, profile->period };
		return 0;
	}
	draws->type = count >= 0 ? (size_t)count : type;
	return infer_value_per_draw(profile, draws);
}

int sample_size_estimate(const struct profile *profile, size_t type, double stated, double *ret)
{
	double sum = 0, variance = 0;
	struct draws draws;

	if (find_draws(profile, type, &draws) < 0)
		return -ENOMEM;
	/* Kish's formula: a few heavy draws are worth less than as many equal ones. */
	for (size_t i = 0; i < profile_sample_count(profile); i++) {
		const int64_t *values = profile_values(profile, i);
		double value = MAX(values[type], 0), count = values[draws.type] / draws.value_per_draw;

		sum += value;
		variance += value * value / MAX(count, 1);
	}

	double size = sum > 0 ? sum * sum / variance : 0;

	*ret = stated > 0 ? MIN(size, stated) : size;
	return 0;
}
