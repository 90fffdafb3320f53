/* Reading an arm64 frame from its instructions. */
#include "ptop/unwind/epilogue.h"

#include <fcntl.h>
#include <link.h>

#include "ptop/unwind/cfi.h"
#include "tests/unit/unit.h"

#define PUSH_FRAME 0xa9be7bfd /* stp x29, x30, [sp, -32]! */
#define SET_FP 0x910003fd     /* mov x29, sp */
#define SAVE_X19 0xf9000bf3   /* str x19, [sp, 16] */
#define LOAD_X19 0xf9400bf3   /* ldr x19, [sp, 16] */
#define POP_FRAME 0xa8c27bfd  /* ldp x29, x30, [sp], 32 */
#define ALLOCA 0xcb2063ff     /* sub sp, sp, x0 */
#define SP_FROM_FP 0x910003bf /* mov sp, x29 */
#define PAGE_DOWN 0xd14007ff  /* sub sp, sp, 4096 */
#define PAGE_UP 0x914007ff    /* add sp, sp, 4096 */
#define CALL 0x94000100
#define RET 0xd65f03c0
#define AUTHENTICATE_X17 0xd503219f
#define JUMP_TO_X17 0xd61f0220
#define JUMP(by) (0x14000000 | ((by)&0x3ffffff))
#define IF_ZERO(by) (0xb4000000 | ((by)&0x7ffff) << 5)

static struct epilogue found;

#define FIND(index, after_call, ...)                                      \
	epilogue_find((const uint8_t *)(const uint32_t[]){ __VA_ARGS__ }, \
		      sizeof((uint32_t[]){ __VA_ARGS__ }), (index) * sizeof(uint32_t), after_call, &found)

static void assert_frame(int base, int offset, int link_at, int x19_at)
{
	ck_assert_int_eq(found.base, base);
	ck_assert_int_eq(found.offset, offset);
	ck_assert_int_eq(found.saved_at[EPILOGUE_SAVED_COUNT - 1], link_at);
	ck_assert_int_eq(found.saved_at[0], x19_at);
}

START_TEST(every_instruction_of_a_function_has_its_own_rule)
{
	static const int wanted[][3] = { { 0, 0, 0 },	   { 32, -24, 0 }, { 32, -24, 0 }, { 32, -24, -16 },
					 { 32, -24, -16 }, { 32, -24, 0 }, { 0, 0, 0 } };

	for (size_t i = 0; i < ARRAY_SIZE(wanted); i++) {
		ck_assert(FIND(i, false, PUSH_FRAME, SET_FP, SAVE_X19, CALL, LOAD_X19, POP_FRAME, RET));
		assert_frame(EPILOGUE_SP, wanted[i][0], wanted[i][1], wanted[i][2]);
	}
}
END_TEST

START_TEST(a_frame_of_no_fixed_size_goes_by_the_frame_pointer)
{
	ck_assert(FIND(0, false, ALLOCA, CALL, SP_FROM_FP, LOAD_X19, POP_FRAME, RET));
	assert_frame(EPILOGUE_FP, 32, -24, -16);
	ck_assert(!FIND(0, false, ALLOCA, CALL, LOAD_X19, POP_FRAME, RET));
}
END_TEST

START_TEST(a_call_that_never_returns_does_not_lead_into_the_next_function)
{
	ck_assert(!FIND(1, true, CALL, RET));
	ck_assert(!FIND(1, true, CALL, PUSH_FRAME, CALL, POP_FRAME, RET));
	ck_assert(FIND(0, true, IF_ZERO(3), CALL, RET, POP_FRAME, RET));
	assert_frame(EPILOGUE_SP, 32, -24, 0);
}
END_TEST

START_TEST(a_jump_through_a_register_returns_only_from_a_stub_or_an_epilogue)
{
	for (int i = 0; i < 4; i++) {
		ck_assert(FIND(i, false, 0x90000010, 0xf9400211, 0x91000210, JUMP_TO_X17));
		assert_frame(EPILOGUE_SP, 0, 0, 0);
	}
	ck_assert(FIND(0, false, 0x91000210, AUTHENTICATE_X17, JUMP_TO_X17));
	ck_assert(FIND(0, true, POP_FRAME, JUMP_TO_X17));
	assert_frame(EPILOGUE_SP, 32, -24, 0);
	ck_assert(!FIND(0, false, 0xf9400211, JUMP_TO_X17));
}
END_TEST

START_TEST(loops_end_and_one_that_moves_sp_gives_no_rule)
{
	ck_assert(!FIND(0, false, JUMP(0), RET));
	ck_assert(FIND(0, false, IF_ZERO(2), JUMP(-1), RET));
	ck_assert(FIND(0, false, PAGE_DOWN, IF_ZERO(1), PAGE_UP, RET));
	ck_assert(!FIND(0, false, PAGE_DOWN, IF_ZERO(-1), PAGE_UP, PAGE_UP, RET));
}
END_TEST

START_TEST(random_code_stays_in_bounds)
{
	static const uint32_t likely[] = { PUSH_FRAME, SET_FP, SAVE_X19,   LOAD_X19,	POP_FRAME, SP_FROM_FP,
					   CALL,       RET,    IF_ZERO(5), IF_ZERO(-9), JUMP(3),   PAGE_UP };
	size_t rules = 0, rounds = 5000;
	uint32_t code[64];

	srandom(1);
	for (size_t round = 0; round < rounds; round++) {
		for (size_t i = 0; i < ARRAY_SIZE(code); i++)
			code[i] = random() % 3 ? likely[random() % ARRAY_SIZE(likely)]
					       : random() << 1 ^ random();
		rules += epilogue_find((const uint8_t *)code, sizeof(code), random() % 70 * 4, random() % 2,
				       &found);
	}
	ck_assert(rules > 0 && rules < rounds);
}
END_TEST

#if defined(__aarch64__)

static int find_libc(struct dl_phdr_info *library, size_t size, void *ret)
{
	(void)size;
	*(struct dl_phdr_info *)ret = *library;
	return strstr(library->dlpi_name, "/libc.so") != NULL;
}

/* After the prologue has saved a link register that is still intact, either place will do. */
static bool agrees(const struct rule *read, const struct rule *told)
{
	int16_t link = read->saved_at[ARCH_PRESERVED_COUNT - 1];

	return read->cfa_register != told->cfa_register ||
	       (read->offset == told->offset && (!link || link == told->saved_at[ARCH_PRESERVED_COUNT - 1]));
}

START_TEST(the_c_librarys_instructions_give_its_compilers_rules)
{
	size_t told_count = 0, read_count = 0, wrong_count = 0, size;
	struct dl_phdr_info libc;

	elf_version(EV_CURRENT);
	ck_assert(dl_iterate_phdr(find_libc, &libc));

	auto_close int fd = open(libc.dlpi_name, O_RDONLY);
	Elf *elf = elf_begin(fd, ELF_C_READ_MMAP, NULL);
	Dwarf_CFI *cfi = dwarf_getcfi_elf(elf);
	const uint8_t *image = (const uint8_t *)elf_rawfile(elf, &size);

	/* Its code is at the same place in the file as in memory. */
	for (size_t at = 0; at < size; at += 7 * sizeof(uint32_t)) {
		struct rule told = cfi_rule(cfi, at), read;

		told_count += told.kind == RULE_OFFSETS;
		if (told.kind == RULE_OFFSETS && arch_read_rule(image, size, at, false, &read))
			read_count++, wrong_count += !agrees(&read, &told);
		rule_free(&told);
	}
	dwarf_cfi_end(cfi);
	elf_end(elf);
	ck_assert_uint_gt(told_count, 10000);
	ck_assert_uint_gt(read_count, told_count * 0.9);
	ck_assert_uint_lt(wrong_count, read_count / 1000);
}
END_TEST

#define ON_ARM64 , the_c_librarys_instructions_give_its_compilers_rules
#else
#define ON_ARM64
#endif

UNIT_TESTS("epilogue", every_instruction_of_a_function_has_its_own_rule,
	   a_frame_of_no_fixed_size_goes_by_the_frame_pointer,
	   a_call_that_never_returns_does_not_lead_into_the_next_function,
	   a_jump_through_a_register_returns_only_from_a_stub_or_an_epilogue,
	   loops_end_and_one_that_moves_sp_gives_no_rule, random_code_stays_in_bounds ON_ARM64)
