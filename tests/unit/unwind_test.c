/* The unwinder on made-up stacks, where an address is an index into a table of rules. */
#include "ptop/unwind/unwind.h"

#include <signal.h>
#include <sys/ucontext.h>

#include "tests/unit/unit.h"

#define STACK 0x7000
#define AT(index) (STACK + 8 * (index))
#define RETURN_ADDRESS [ARCH_PRESERVED_COUNT - 1] = -8
#define SAVED_FP (ARCH_FP == 6 ? 1 : ARCH_PRESERVED_COUNT - 2)

enum {
	UNMAPPED,
	ROOT,
	FRAMELESS,
	SAVES_FP,
	USES_FP,
	STANDS_STILL,
	NO_RULE,
	JIT,
	NOT_CALLED,
	SIGNAL_RETURN,
	GO,
	PLACEHOLDER,
	SWITCHES,
	CALLS_C,
	CALLED_BACK,
	GROWS_STACK,
	SCHEDULES,
	LEAVES,
	REALIGNS,
	LEAF,
	GO_FRAMED,
	INJECTED,
	CODE_END
};

static const struct rule rules[CODE_END] = {
	[ROOT] = { RULE_ROOT },
	[FRAMELESS] = { RULE_OFFSETS, .cfa_register = ARCH_SP, .offset = 8, .saved_at = { RETURN_ADDRESS } },
	[SAVES_FP] = { RULE_OFFSETS, .cfa_register = ARCH_SP, .offset = 16,
		       .saved_at = { [SAVED_FP] = -16, RETURN_ADDRESS } },
	[USES_FP] = { RULE_OFFSETS, .cfa_register = ARCH_FP, .offset = 16, .saved_at = { RETURN_ADDRESS } },
	[STANDS_STILL] = { RULE_OFFSETS, .cfa_register = ARCH_SP, .saved_at = { RETURN_ADDRESS } },
	[NO_RULE] = { RULE_NONE },
	[JIT] = { RULE_UNKNOWN_CODE },
	[NOT_CALLED] = { RULE_NOT_CALLED },
	[SIGNAL_RETURN] = { RULE_SIGNAL_RETURN, .is_signal_frame = true },
	[GO] = { RULE_GO },
	[PLACEHOLDER] = { RULE_GO, GO_PLACEHOLDER },
	[SWITCHES] = { RULE_GO, GO_SWITCHES },
	[CALLS_C] = { RULE_GO, GO_CALLS_C },
	[CALLED_BACK] = { RULE_GO, GO_CALLED_BACK, .offset = 16 },
	[GROWS_STACK] = { RULE_GO, GO_GROWS_STACK },
	[SCHEDULES] = { RULE_GO, GO_SCHEDULES },
	[LEAVES] = { RULE_GO, GO_LEAVES },
	[REALIGNS] = { RULE_GO, GO_REALIGNS, .offset = 16 },
	[LEAF] = { RULE_OFFSETS, .cfa_register = ARCH_SP },
	[GO_FRAMED] = { RULE_GO, .offset = 16 },
	[INJECTED] = { RULE_GO, GO_INTERRUPTS, .offset = 16 },
};

static uint64_t stack[2 * UNWIND_DEPTH_MAX];
static struct user_state user;
static struct unwound found;

static int find(void *context, uint64_t pc, bool is_call, struct rule *ret_rule)
{
	(void)context, (void)is_call;
	if (pc == UNMAPPED || pc >= CODE_END)
		return -EFAULT;
	*ret_rule = rules[pc];
	return pc;
}

static void unwind_from(uint64_t pc, uint64_t sp)
{
	user.registers[ARCH_PC] = pc;
	user.registers[ARCH_SP] = sp;

	struct snapshot snapshot = { .user = user,
				     .stacks = { { STACK, (const uint8_t *)stack, sizeof(stack) } },
				     .stack_count = 1 };

	ck_assert_int_eq(unwind(&snapshot, &(struct unwind_code){ find }, &found), 0);
}

#define SET_STACK(...) memcpy(stack, (uint64_t[]){ __VA_ARGS__ }, sizeof((uint64_t[]){ __VA_ARGS__ }))

#define assert_found(complete, ...)                                    \
	do {                                                           \
		const uint32_t wanted[] = { __VA_ARGS__ };             \
                                                                       \
		ck_assert_uint_eq(found.depth, ARRAY_SIZE(wanted));    \
		ck_assert_mem_eq(found.sites, wanted, sizeof(wanted)); \
		ck_assert(found.is_complete == (complete));            \
	} while (0)

START_TEST(a_saved_register_leads_to_a_frame_of_no_fixed_size)
{
	SET_STACK(SAVES_FP, AT(5), USES_FP, 0, 0, 0, ROOT);
	unwind_from(FRAMELESS, AT(0));
	assert_found(true, FRAMELESS, SAVES_FP, USES_FP, ROOT);
}
END_TEST

START_TEST(a_stack_is_cut_before_what_cannot_be_a_return_address)
{
	SET_STACK(FRAMELESS, NOT_CALLED, ROOT);
	unwind_from(FRAMELESS, AT(0));
	assert_found(false, FRAMELESS, FRAMELESS);
	SET_STACK(FRAMELESS, UNMAPPED, ROOT);
	unwind_from(FRAMELESS, AT(0));
	assert_found(false, FRAMELESS, FRAMELESS);
	SET_STACK(STANDS_STILL);
	unwind_from(FRAMELESS, AT(0));
	assert_found(false, FRAMELESS, STANDS_STILL);
	unwind_from(FRAMELESS, AT(ARRAY_SIZE(stack)));
	assert_found(false, FRAMELESS);
}
END_TEST

START_TEST(the_depth_limit_is_exact)
{
	for (size_t i = 0; i < ARRAY_SIZE(stack); i++)
		stack[i] = FRAMELESS;
	stack[UNWIND_DEPTH_MAX - 1] = ROOT;
	unwind_from(FRAMELESS, AT(1));
	ck_assert(found.is_complete && found.depth == UNWIND_DEPTH_MAX);
	unwind_from(FRAMELESS, AT(0));
	ck_assert(!found.is_complete && found.depth == UNWIND_DEPTH_MAX);
}
END_TEST

/* Mostly code, often an address on the stack, and sometimes neither. */
static uint64_t random_word(void)
{
	uint64_t number = random();

	if (random() % 4)
		return 1 + number % (CODE_END - 1);
	return random() % 8 ? AT(number % 64) : number << 33;
}

START_TEST(random_stacks_end_and_hold_only_code)
{
	size_t complete = 0, rounds = 5000;

	srandom(1);
	for (size_t round = 0; round < rounds; round++) {
		for (size_t i = 0; i < 128; i++)
			stack[i] = random_word();
		user = (struct user_state){ .goroutine_sp = random_word(),
					    .goroutine_pc = random_word(),
					    .system_sp = AT(random() % 64),
					    .on_system_stack = random() % 2 };
		for (size_t i = 0; i < ARCH_REGISTER_COUNT; i++)
			user.registers[i] = random_word();
		unwind_from(random_word(), AT(random() % 64));
		ck_assert_uint_le(found.depth, UNWIND_DEPTH_MAX);
		ck_assert(!found.depth || found.sites[found.depth - 1] != NOT_CALLED);
		complete += found.is_complete;
	}
	ck_assert(complete > 0 && complete < rounds);
}
END_TEST

START_TEST(a_return_probes_trampoline_gives_way_to_the_caller)
{
	user.trampoline = CODE_END;
	user.probed_returns[1] = (struct probed_return){ AT(2), ROOT };
	SET_STACK(FRAMELESS, CODE_END, CODE_END);
	unwind_from(FRAMELESS, AT(0));
	assert_found(true, FRAMELESS, FRAMELESS, ROOT);
	unwind_from(CODE_END, AT(2));
	assert_found(true, ROOT);
	unwind_from(FRAMELESS, AT(2));
	assert_found(false, FRAMELESS);
}
END_TEST

#if defined(__x86_64__)

START_TEST(code_without_a_rule_is_left_by_a_guess_that_checks_out)
{
	SET_STACK(0, ROOT, AT(4), JIT, 0, ROOT);
	unwind_from(NO_RULE, AT(1));
	assert_found(true, NO_RULE, ROOT);
	user.registers[ARCH_FP] = AT(2);
	unwind_from(JIT, AT(1));
	assert_found(true, JIT, JIT, ROOT);
	stack[3] = NOT_CALLED;
	unwind_from(JIT, AT(1));
	assert_found(false, JIT);
}
END_TEST

START_TEST(a_frame_pointer_that_a_caller_set_is_not_followed)
{
	SET_STACK(0, 0, 0, 0, 0, ROOT);
	user.registers[ARCH_FP] = AT(4);
	unwind_from(NO_RULE, AT(0));
	assert_found(true, NO_RULE, ROOT);
	stack[1] = USES_FP;
	unwind_from(NO_RULE, AT(0));
	assert_found(false, NO_RULE);
}
END_TEST

START_TEST(assembly_that_moves_sp_unannounced_is_left_by_its_scratch_register)
{
	SET_STACK(0, 0, 0, ROOT);
	unwind_from(FRAMELESS, AT(0));
	assert_found(false, FRAMELESS);
	user.registers[10] = AT(3);
	unwind_from(FRAMELESS, AT(0));
	assert_found(true, FRAMELESS, ROOT);
}
END_TEST

START_TEST(a_signal_frame_leads_to_the_interrupted_code_except_in_go)
{
	uint64_t *saved = &stack[1 + offsetof(ucontext_t, uc_mcontext.gregs) / 8];

	stack[0] = SIGNAL_RETURN;
	saved[REG_RIP] = FRAMELESS;
	saved[REG_RSP] = AT(200);
	stack[200] = ROOT;
	unwind_from(FRAMELESS, AT(0));
	assert_found(true, FRAMELESS, SIGNAL_RETURN, FRAMELESS, ROOT);
	user.in_go_signal_handler = true;
	unwind_from(FRAMELESS, AT(0));
	assert_found(true, FRAMELESS, SIGNAL_RETURN);
}
END_TEST

static void leave_goroutine(uint64_t system_sp)
{
	user = (struct user_state){ .on_system_stack = true,
				    .system_sp = system_sp,
				    .goroutine_sp = AT(100),
				    .goroutine_pc = PLACEHOLDER };
	stack[100] = GO;
	stack[101] = ROOT;
}

START_TEST(only_the_call_that_switched_stacks_leads_to_the_goroutine)
{
	leave_goroutine(AT(2));
	SET_STACK(GO, SWITCHES);
	unwind_from(SWITCHES, AT(0));
	assert_found(true, SWITCHES, GO, SWITCHES, GO, ROOT);
}
END_TEST

START_TEST(stack_growth_belongs_to_the_goroutine_until_the_scheduler_runs)
{
	leave_goroutine(AT(1));
	SET_STACK(GROWS_STACK);
	unwind_from(GO, AT(0));
	assert_found(true, GO, GROWS_STACK, GO, ROOT);
	unwind_from(SCHEDULES, AT(0));
	assert_found(true, SCHEDULES, GROWS_STACK);
}
END_TEST

START_TEST(a_callback_leads_through_the_c_that_made_it)
{
	SET_STACK(AT(6), 0, FRAMELESS, CALLS_C, [50] = 0, 0, PLACEHOLDER, GO, ROOT);
	user.system_sp = AT(0);
	unwind_from(CALLED_BACK, AT(50));
	assert_found(true, CALLED_BACK, FRAMELESS, CALLS_C, GO, ROOT);
}
END_TEST

START_TEST(calls_are_told_from_other_instructions)
{
	static const struct {
		uint8_t code[ARCH_CALL_SIZE_MAX];
		bool is_call;
	} cases[] = {
		{ { 0, 0, 0xe8, 1, 2, 3, 4 }, true },	    /* call function */
		{ { 0, 0, 0, 0, 0, 0xff, 0xd0 }, true },    /* call *%rax */
		{ { 0, 0, 0, 0xff, 0x54, 0x24, 8 }, true }, /* call *8(%rsp) */
		{ { 0, 0xff, 0x15, 1, 2, 3, 4 }, true },    /* call *x(%rip) */
		{ { 0xff, 0x14, 0xc5, 1, 2, 3, 4 }, true }, /* call *x(,%rax,8) */
		{ { 0, 0, 0xe9, 1, 2, 3, 4 }, false },	    /* jmp function */
		{ { 0, 0, 0, 0, 0, 0xff, 0xe0 }, false },   /* jmp *%rax */
		{ { 0, 0, 0, 0, 0xff, 0xd0, 0x90 }, false },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		ck_assert(arch_ends_in_call(cases[i].code) == cases[i].is_call);
}
END_TEST

#define PROCESSORS_OWN                                                              \
	code_without_a_rule_is_left_by_a_guess_that_checks_out,                     \
		a_frame_pointer_that_a_caller_set_is_not_followed,                  \
		assembly_that_moves_sp_unannounced_is_left_by_its_scratch_register, \
		a_signal_frame_leads_to_the_interrupted_code_except_in_go,          \
		only_the_call_that_switched_stacks_leads_to_the_goroutine,          \
		stack_growth_belongs_to_the_goroutine_until_the_scheduler_runs,     \
		a_callback_leads_through_the_c_that_made_it, calls_are_told_from_other_instructions

#else

START_TEST(the_link_register_is_trusted_only_in_the_leaf)
{
	user.registers[ARCH_LR] = ROOT;
	unwind_from(LEAF, AT(0));
	assert_found(true, LEAF, ROOT);
	SET_STACK(LEAF);
	unwind_from(FRAMELESS, AT(0));
	assert_found(false, FRAMELESS, LEAF);
}
END_TEST

START_TEST(a_frame_pointer_leads_on_to_a_rule_that_goes_by_sp)
{
	SET_STACK(AT(6), SAVES_FP, 0, 0, 0, 0, 0, ROOT);
	user.registers[ARCH_FP] = AT(0);
	unwind_from(JIT, AT(0));
	assert_found(true, JIT, SAVES_FP, ROOT);
}
END_TEST

START_TEST(a_leaf_without_a_rule_does_not_borrow_its_callers_frame)
{
	SET_STACK(0, ROOT);
	user.registers[ARCH_FP] = AT(0);
	user.registers[ARCH_LR] = ROOT;
	unwind_from(NO_RULE, AT(0));
	assert_found(true, NO_RULE, ROOT);
	user.registers[ARCH_LR] = SAVES_FP;
	unwind_from(NO_RULE, AT(0));
	assert_found(false, NO_RULE);
}
END_TEST

START_TEST(a_signal_frame_gives_back_the_link_register)
{
	const size_t at = 2 + (sizeof(siginfo_t) + offsetof(ucontext_t, uc_mcontext.regs)) / 8;

	stack[1] = SIGNAL_RETURN;
	stack[at + ARCH_LR] = ROOT;
	stack[at + ARCH_SP] = AT(1000);
	stack[at + ARCH_PC] = LEAF;
	unwind_from(FRAMELESS, AT(1));
	assert_found(true, FRAMELESS, SIGNAL_RETURN, LEAF, ROOT);
}
END_TEST

START_TEST(a_preempted_go_leaf_keeps_its_caller)
{
	SET_STACK(GO, 0, GO_FRAMED, 0, ROOT);
	unwind_from(INJECTED, AT(0));
	assert_found(true, INJECTED, GO, GO_FRAMED, ROOT);
}
END_TEST

START_TEST(stack_growth_has_its_callers_caller_at_every_stage)
{
	user.registers[ARCH_LR] = GO;
	user.registers[3] = ROOT;
	unwind_from(GROWS_STACK, AT(100));
	assert_found(true, GROWS_STACK, GO, ROOT);
	user = (struct user_state){ .goroutine_sp = AT(100), .goroutine_pc = GO, .goroutine_link = ROOT };
	unwind_from(GROWS_STACK, AT(100));
	assert_found(true, GROWS_STACK, GO, ROOT);
	user.on_system_stack = true;
	unwind_from(GROWS_STACK, AT(0));
	assert_found(true, GROWS_STACK, GO, ROOT);
}
END_TEST

#define PROCESSORS_OWN                                                                                     \
	the_link_register_is_trusted_only_in_the_leaf, a_frame_pointer_leads_on_to_a_rule_that_goes_by_sp, \
		a_leaf_without_a_rule_does_not_borrow_its_callers_frame,                                   \
		a_signal_frame_gives_back_the_link_register, a_preempted_go_leaf_keeps_its_caller,         \
		stack_growth_has_its_callers_caller_at_every_stage

#endif

UNIT_TESTS("unwind", a_saved_register_leads_to_a_frame_of_no_fixed_size,
	   a_stack_is_cut_before_what_cannot_be_a_return_address, the_depth_limit_is_exact,
	   random_stacks_end_and_hold_only_code, a_return_probes_trampoline_gives_way_to_the_caller,
	   PROCESSORS_OWN)
