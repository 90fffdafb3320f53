#include <math.h>

#include "tests/unit/unit.h"
#include "witness/formats/batches.h"

#define TRIALS 2000

/* Each draw is active with some chance, and then has a log-normal size whose mean is 1. */
static const struct behaviour {
	int draws;
	double chance, sigma;
} behaviours[] = {
	{ 450, 1, 0.3 },     { 450, 1, 1.5 },	{ 450, 0.05, 0.3 }, { 450, 0.05, 1 },
	{ 450, 0.005, 0.5 }, { 60, 0.05, 0.5 }, { 17, 1, 1 },	    { 8, 1, 1 },
	{ 8, 0.3, 0.5 },     { 2, 1, 1 },	{ 1, 1, 0.5 },
};

static struct batches simulate(const struct behaviour *behaviour)
{
	struct batches batches = {};

	for (int draw = 0; draw < behaviour->draws; draw++) {
		if (drand48() >= behaviour->chance)
			continue;

		double radius = sqrt(-2 * log(1 - drand48())), normal = radius * cos(2 * M_PI * drand48());

		batches.sums[draw % BATCH_COUNT] += exp(behaviour->sigma * (normal - behaviour->sigma / 2));
	}
	return batches;
}

START_TEST(the_interval_holds_for_steady_intermittent_and_short_windows)
{
	srand48(1);
	for (size_t i = 0; i < ARRAY_SIZE(behaviours); i++) {
		double truth = behaviours[i].draws * behaviours[i].chance, seen = 0, held = 0;

		for (int trial = 0; trial < TRIALS; trial++) {
			struct batches batches = simulate(&behaviours[i]);

			if (batches_total(&batches) == 0)
				continue;

			struct interval interval = batches_interval(&batches);

			seen++;
			held += interval.low >= 0 && interval.low <= truth && truth <= interval.high;
		}
		ck_assert_msg(held / seen >= 0.93, "behaviour %zu: held in %g", i, held / seen);
	}
}
END_TEST

START_TEST(plenty_of_data_gets_students_interval_and_a_short_window_a_wide_one)
{
	struct batches steady = {}, brief = { { 100, 100, 100 } };

	for (int i = 0; i < BATCH_COUNT; i++)
		steady.sums[i] = 1000;
	ck_assert(batches_interval(&steady).low == 17000 && batches_interval(&steady).high == 17000);
	steady.sums[0] += 40;
	steady.sums[1] -= 40;
	ck_assert_double_eq_tol(batches_variance(&steady), 3400, 1e-6);
	ck_assert_double_eq_tol(batches_interval(&steady).low, 17000 - 2.12 * sqrt(3400), 1);
	ck_assert_double_eq_tol(batches_interval(&steady).high, 17000 + 2.12 * sqrt(3400), 1);
	ck_assert(batches_interval(&brief).low < 150 && batches_interval(&brief).high > 600);
}
END_TEST

START_TEST(only_a_batch_label_in_range_names_a_batch)
{
	auto_profile struct profile *profile = NULL;

	ck_assert_int_eq(profile_new(&profile), 0);
	for (int number = 0; number <= BATCH_COUNT + 1; number++) {
		struct profile_label labels[] = { { profile_add_string(profile, "bytes"), 0, 3 },
						  { profile_add_string(profile, LABEL_BATCH), 0, number } };

		ck_assert_int_eq(batches_index(profile, profile_add_labels(profile, labels, 2)),
				 number >= 1 && number <= BATCH_COUNT ? number - 1 : -ENOENT);
	}
	ck_assert_int_eq(batches_index(profile, PROFILE_NO_LABELS), -ENOENT);
}
END_TEST

UNIT_TESTS("batches", the_interval_holds_for_steady_intermittent_and_short_windows,
	   plenty_of_data_gets_students_interval_and_a_short_window_a_wide_one,
	   only_a_batch_label_in_range_names_a_batch)
