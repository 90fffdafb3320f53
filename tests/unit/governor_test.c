#include "ptop/monitor/heap_lane.h"
#include "tests/unit/unit.h"

static double total_spent(const struct budget *budget)
{
	double total = 0;

	for (int lane = 0; lane < LANE_COUNT; lane++)
		total += MIN(budget->demands[lane], budget_allowance(budget, lane));
	return total;
}

START_TEST(one_hot_lane_gets_what_the_others_leave)
{
	struct budget budget = { .pool = 0.01, .demands = { [LANE_HEAP] = 1, [LANE_SWEEP] = 0.001 } };

	ck_assert_double_eq_tol(budget_allowance(&budget, LANE_HEAP), 0.009, 1e-9);
}
END_TEST

START_TEST(lanes_spend_what_they_want_up_to_the_pool_and_none_is_starved)
{
	unsigned int seed = 1;

	for (int round = 0; round < 2000; round++) {
		struct budget budget = { .pool = 0.01 };
		double wanted = 0;

		for (int lane = 0; lane < LANE_COUNT; lane++) {
			budget.demands[lane] = (rand_r(&seed) % 1000) * (rand_r(&seed) % 3 ? 3e-6 : 1e-3);
			wanted += budget.demands[lane];
		}
		ck_assert_double_eq_tol(total_spent(&budget), MIN(wanted, budget.pool), 1e-9);
		for (int lane = 0; lane < LANE_COUNT; lane++)
			ck_assert_double_ge(budget_allowance(&budget, lane), budget.pool / 10);
	}
}
END_TEST

START_TEST(the_last_slot_ends_with_the_window)
{
	struct budget budget = { .end_ns = 10 * NS_PER_SEC };

	ck_assert_double_eq(budget_fit_slot(&budget, 8 * NS_PER_SEC, 1e9), 1e9);
	ck_assert_double_eq(budget_fit_slot(&budget, 8800 * NS_PER_MS, 1e9), 1.2e9);
	ck_assert_double_eq(budget_fit_slot(&budget, 9900 * NS_PER_MS, 1e9), 0.1e9);
}
END_TEST

START_TEST(an_offset_outside_the_mapped_code_is_refused)
{
	struct mapped_file file = { .fd = -1, .code_start = 0x1000, .code_end = 0x3000 };
	struct files files = { .all = { &file, 1, 1 } };
	struct allocator allocator = { .count = 2, .functions = { { 0x1000 }, { 0x3000 } } };
	struct heap_lane heap = {};

	ck_assert_int_eq(heap_lane_add(&heap, &files, &allocator), -EPERM);
	allocator.functions[1].file_offset = 0xfff;
	ck_assert_int_eq(heap_lane_add(&heap, &files, &allocator), -EPERM);
	allocator.functions[1].file_offset = 0x2fff;
	allocator.file = 1;
	ck_assert_int_eq(heap_lane_add(&heap, &files, &allocator), -EPERM);
	ck_assert_uint_eq(heap.allocator_count, 0);
	allocator.file = 0;
	ck_assert_int_eq(heap_lane_add(&heap, &files, &allocator), 0);
	ck_assert_uint_eq(heap.allocator_count, 1);
}
END_TEST

UNIT_TESTS("governor", one_hot_lane_gets_what_the_others_leave,
	   lanes_spend_what_they_want_up_to_the_pool_and_none_is_starved, the_last_slot_ends_with_the_window,
	   an_offset_outside_the_mapped_code_is_refused)
