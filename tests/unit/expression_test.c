#include "ptop/unwind/expression.h"

#include <dwarf.h>

#include "tests/unit/unit.h"

#define STACK 0x7000
#define CFA 0x7100

static struct registers registers = { .values[ARCH_SP] = STACK };

static bool evaluate(const Dwarf_Op *operations, size_t count, uint64_t *ret)
{
	static const uint64_t words[] = { 11, 22 };
	struct snapshot snapshot = { .stacks = { { STACK, (const uint8_t *)words, sizeof(words) } },
				     .stack_count = 1 };

	return expression_evaluate(operations, count,
				   &(struct expression_input){ &snapshot, &registers, CFA }, ret);
}

#define EVALUATE(ret, ...) \
	evaluate((Dwarf_Op[]){ __VA_ARGS__ }, ARRAY_SIZE(((Dwarf_Op[]){ __VA_ARGS__ })), ret)

START_TEST(the_plt_rule_knows_whether_the_stub_has_pushed)
{
	for (uint64_t offset = 0; offset < 16; offset++) {
		uint64_t cfa;

		registers.values[ARCH_PC] = 0x1020 + offset;
		ck_assert(EVALUATE(&cfa, { DW_OP_breg0 + ARCH_SP, 8 }, { DW_OP_bregx, ARCH_PC },
				   { DW_OP_lit15 }, { DW_OP_and }, { DW_OP_lit11 }, { DW_OP_ge },
				   { DW_OP_lit3 }, { DW_OP_shl }, { DW_OP_plus }));
		ck_assert_uint_eq(cfa, STACK + (offset < 11 ? 8 : 16));
	}
}
END_TEST

START_TEST(operators_take_their_operands_in_order_and_compare_with_sign)
{
	static const struct {
		uint8_t atom;
		int64_t left, right, result;
	} cases[] = {
		{ DW_OP_minus, 7, 2, 5 }, { DW_OP_mul, 7, 2, 14 }, { DW_OP_or, 5, 3, 7 },
		{ DW_OP_xor, 5, 3, 6 },	  { DW_OP_shl, 1, 4, 16 }, { DW_OP_shl, 1, 64, 0 },
		{ DW_OP_shr, 16, 4, 1 },  { DW_OP_lt, -1, 0, 1 },  { DW_OP_le, 1, 0, 0 },
		{ DW_OP_gt, -1, 0, 0 },	  { DW_OP_eq, 3, 3, 1 },   { DW_OP_ne, 3, 3, 0 },
		{ DW_OP_over, 7, 2, 7 },  { DW_OP_dup, 7, 2, 2 },  { DW_OP_drop, 7, 2, 7 },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		uint64_t result;

		ck_assert(EVALUATE(&result, { DW_OP_consts, cases[i].left }, { DW_OP_consts, cases[i].right },
				   { cases[i].atom }));
		ck_assert_int_eq(result, cases[i].result);
	}
}
END_TEST

START_TEST(memory_is_read_only_where_it_was_copied)
{
	uint64_t result;

	ck_assert(EVALUATE(&result, { DW_OP_bregx, ARCH_SP, 8 }, { DW_OP_deref }, { DW_OP_plus_uconst, 8 }));
	ck_assert_uint_eq(result, 30);
	ck_assert(!EVALUATE(&result, { DW_OP_bregx, ARCH_SP, 9 }, { DW_OP_deref }));
	ck_assert(!EVALUATE(&result, { DW_OP_call_frame_cfa }, { DW_OP_deref }));
	ck_assert_uint_eq(result, 30);
}
END_TEST

START_TEST(a_malformed_expression_has_no_value)
{
	Dwarf_Op pushes[17];
	uint64_t result;

	for (size_t i = 0; i < ARRAY_SIZE(pushes); i++)
		pushes[i] = (Dwarf_Op){ DW_OP_lit1 };
	ck_assert(evaluate(pushes, 16, &result));
	ck_assert(!evaluate(pushes, 17, &result));
	ck_assert(!evaluate(pushes, 0, &result));
	ck_assert(!EVALUATE(&result, { DW_OP_lit1 }, { DW_OP_plus }));
	ck_assert(!EVALUATE(&result, { DW_OP_lit1 }, { DW_OP_lit1 }, { DW_OP_bra }));
	ck_assert(EVALUATE(&result, { DW_OP_regx, ARCH_REGISTER_COUNT - 1 }));
	ck_assert(!EVALUATE(&result, { DW_OP_regx, ARCH_REGISTER_COUNT }));
}
END_TEST

START_TEST(random_expressions_stay_in_bounds)
{
	size_t values = 0;

	srandom(1);
	for (int round = 0; round < 100000; round++) {
		Dwarf_Op operations[4];
		uint64_t result;

		for (size_t i = 0; i < ARRAY_SIZE(operations); i++)
			operations[i] = (Dwarf_Op){ random() % 0xa0, random() % 80 - 8, random() };
		values += evaluate(operations, ARRAY_SIZE(operations), &result);
	}
	ck_assert(values > 0 && values < 100000);
}
END_TEST

UNIT_TESTS("expression", the_plt_rule_knows_whether_the_stub_has_pushed,
	   operators_take_their_operands_in_order_and_compare_with_sign,
	   memory_is_read_only_where_it_was_copied, a_malformed_expression_has_no_value,
	   random_expressions_stay_in_bounds)
