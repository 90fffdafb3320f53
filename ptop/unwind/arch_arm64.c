#include "ptop/unwind/arch.h"

#include <signal.h>
#include <sys/ucontext.h>

#include "ptop/unwind/epilogue.h"
#include "ptop/unwind/rule.h"
#include "ptop/unwind/snapshot.h"

#if defined(__aarch64__)

#define WORD sizeof(uint64_t)
#define INSTRUCTION sizeof(uint32_t)
#define STACK_ALIGNMENT 16
#define FRAME_BYTES_MAX (64 * KIB)
#define SAVED_FP (ARCH_FP - EPILOGUE_FIRST_SAVED)

#define NOP 0xd503201f
#define BTI_C 0xd503245f
#define SVC 0xd4000001
#define MOV_X8_RT_SIGRETURN 0xd2801168
#define MOV_X0_X19 0xaa1303e0

/* What Go's runtime keeps in these. */
enum {
	CLONED_STACK = 1,
	LINK_BEFORE_GROWTH = 3,
	SP_BEFORE_VDSO = 20,
	ASSEMBLER_SCRATCH = 27,
};

_Static_assert(EPILOGUE_SAVED_COUNT == ARCH_PRESERVED_COUNT, "both are x19 to x30");

/* 0, which is no instruction, past the end. */
static uint32_t instruction_at(const uint8_t *code, size_t size, size_t offset)
{
	uint32_t word = 0;

	if (offset <= size && size - offset >= sizeof(word))
		memcpy(&word, code + offset, sizeof(word));
	return word;
}

void arch_return(struct registers *registers)
{
	register uint64_t link __asm__("x30") = registers->values[ARCH_LR];

	/* xpaclri. Which bits hold a signature depends on the kernel, and where none do this is a nop. */
	__asm__("hint 7" : "+r"(link));
	registers->values[ARCH_PC] = link;
	registers->values[ARCH_LR] = 0;
}

bool arch_read_rule(const uint8_t *image, size_t size, size_t offset, bool is_call, struct rule *ret)
{
	struct epilogue found;

	if (!epilogue_find(image, size, offset, is_call, &found))
		return false;
	*ret = (struct rule){ RULE_OFFSETS, .cfa_register = found.base, .offset = found.offset };
	memcpy(ret->saved_at, found.saved_at, sizeof(ret->saved_at));
	return true;
}

/* GCC's rules go by sp even when there is a frame pointer. */
bool arch_sets_frame_pointer(const struct rule *rule)
{
	return rule->kind == RULE_OFFSETS && rule->saved_at[SAVED_FP];
}

void arch_settle_stack_pointer(const struct rule *rule, struct registers *registers)
{
	uint64_t *values = registers->values;

	if (!arch_sets_frame_pointer(rule) || rule->cfa_register != ARCH_SP)
		return;

	uint64_t sp = values[ARCH_FP] - rule->saved_at[SAVED_FP] - rule->offset;

	if (sp - values[ARCH_SP] <= FRAME_BYTES_MAX)
		values[ARCH_SP] = sp;
}

static bool return_from(const struct snapshot *snapshot, struct registers *registers, uint64_t slot)
{
	bool found = snapshot_read(snapshot, slot, &registers->values[ARCH_LR]);

	arch_return(registers);
	return found;
}

/* The record of two words is at the top of a JIT's frame and of clang's, but under GCC's locals. */
bool arch_step_frame_pointer(const struct snapshot *snapshot, struct registers *registers)
{
	uint64_t frame = registers->values[ARCH_FP];

	registers->values[ARCH_SP] = frame + 2 * WORD;
	return frame % WORD == 0 && snapshot_read(snapshot, frame, &registers->values[ARCH_FP]) &&
	       return_from(snapshot, registers, frame + WORD);
}

bool arch_leaf_has_frame(const struct snapshot *snapshot, const struct registers *registers)
{
	uint64_t saved;

	return snapshot_read(snapshot, registers->values[ARCH_FP] + WORD, &saved) &&
	       saved == registers->values[ARCH_LR];
}

/* sp does not show it. The instructions do, to arch_read_rule(). */
bool arch_step_frameless(const struct snapshot *snapshot, struct registers *registers)
{
	(void)snapshot, (void)registers;
	return false;
}

/* Assembly that moves sp keeps a frame pointer here. */
bool arch_step_unannounced(const struct snapshot *snapshot, struct registers *registers)
{
	return arch_leaf_has_frame(snapshot, registers) && arch_step_frame_pointer(snapshot, registers);
}

/* A frame starts with the return address, and the caller's frame pointer is just under it. */
bool arch_step_go(const struct snapshot *snapshot, struct registers *registers, uint32_t sp_delta)
{
	uint64_t sp = registers->values[ARCH_SP];

	if (!sp_delta) {
		arch_return(registers);
		return true;
	}
	snapshot_read(snapshot, sp - WORD, &registers->values[ARCH_FP]);
	registers->values[ARCH_SP] = sp + sp_delta;
	return return_from(snapshot, registers, sp);
}

bool arch_step_signal_return(const struct snapshot *snapshot, struct registers *registers)
{
	uint64_t saved =
		registers->values[ARCH_SP] + sizeof(siginfo_t) + offsetof(ucontext_t, uc_mcontext.regs);

	/* sp and pc follow x30. */
	for (int i = 0; i < ARCH_REGISTER_COUNT; i++)
		if (!snapshot_read(snapshot, saved + i * WORD, &registers->values[i]))
			return false;
	return true;
}

bool arch_step_go_c_call(const struct snapshot *snapshot, struct registers *registers, uint32_t sp_delta)
{
	registers->values[ARCH_SP] += ARCH_GO_C_CALL_BYTES_MAX;
	return arch_step_go(snapshot, registers, sp_delta);
}

bool arch_step_go_realigned(const struct snapshot *snapshot, struct registers *registers, uint32_t sp_delta)
{
	registers->values[ARCH_SP] = registers->values[ARCH_FP] + WORD;
	return arch_step_go(snapshot, registers, sp_delta);
}

/* The handler has pushed the link register, to make room in it for the interrupted pc. */
bool arch_step_go_injected(const struct snapshot *snapshot, struct registers *registers, uint32_t sp_delta)
{
	uint64_t *values = registers->values;

	if (!arch_step_go(snapshot, registers, sp_delta) ||
	    !snapshot_read(snapshot, values[ARCH_SP], &values[ARCH_LR]))
		return false;
	values[ARCH_SP] += STACK_ALIGNMENT;
	return true;
}

bool arch_step_go_growth(const struct snapshot *snapshot, struct registers *registers, uint32_t sp_delta)
{
	bool stepped = arch_step_go(snapshot, registers, sp_delta);

	registers->values[ARCH_LR] = registers->values[LINK_BEFORE_GROWTH];
	return stepped;
}

bool arch_step_go_clone(const struct snapshot *snapshot, struct registers *registers, uint32_t sp_delta)
{
	return registers->values[ARCH_SP] != registers->values[CLONED_STACK] &&
	       arch_step_go(snapshot, registers, sp_delta);
}

bool arch_go_has_realigned(const struct registers *registers, uint32_t sp_delta)
{
	(void)sp_delta;
	return registers->values[SP_BEFORE_VDSO] == registers->values[ARCH_FP] + WORD;
}

bool arch_is_in_signal_return(const uint8_t *image, size_t size, size_t offset)
{
	for (size_t back = 0; back <= 2 * INSTRUCTION; back += INSTRUCTION)
		if (instruction_at(image, size, offset - back) == MOV_X8_RT_SIGRETURN &&
		    instruction_at(image, size, offset - back + INSTRUCTION) == SVC)
			return true;
	return false;
}

static bool tests_x0(uint32_t word)
{
	return (word & 0xfe00001f) == 0xb4000000; /* cbz, cbnz */
}

/* glibc's __startcontext, which goes on to the linked context if there is one. */
bool arch_is_coroutine_exit(const uint8_t *code, size_t size)
{
	uint32_t first = instruction_at(code, size, 0);
	size_t start = first == BTI_C || first == NOP ? INSTRUCTION : 0;

	return instruction_at(code, size, start) == MOV_X0_X19 &&
	       tests_x0(instruction_at(code, size, start + INSTRUCTION));
}

bool arch_ends_in_call(const uint8_t code[ARCH_CALL_SIZE_MAX])
{
	return epilogue_is_call(instruction_at(code, ARCH_CALL_SIZE_MAX, 0));
}

/* The kernel emulates what depends on where it is. */
bool arch_probe_is_stepped(const uint8_t code[ARCH_PROBED_SIZE])
{
	uint32_t word = instruction_at(code, ARCH_PROBED_SIZE, 0);
	bool is_adr = (word & 0x1f000000) == 0x10000000, is_system = word >> 24 == 0xd5;

	return !is_adr && ((word & 0x1c000000) != 0x14000000 || is_system);
}

static bool loads_word_from(uint32_t word, unsigned int base)
{
	return (word & 0xffc003e0) == (0xf9400000 | base << 5);
}

/* An adrp, then an ldr or an add. Before Go 1.20, every access adds first, in the assembler's register. */
bool arch_go_variable(const uint8_t *code, size_t size, uint64_t pc, uint64_t *ret_address)
{
	uint32_t adrp = instruction_at(code, size, 0), next = instruction_at(code, size, INSTRUCTION);
	unsigned int base = adrp & 31, low = next >> 10 & 0xfff;
	int64_t pages = (int32_t)((adrp >> 5 << 13) | (adrp >> 29 & 3) << 11) >> 11;
	bool adds = (next & 0xffc003ff) == (0x91000000 | base << 5 | base);

	if (pc % INSTRUCTION || (adrp & 0x9f000000) != 0x90000000 || !(adds || loads_word_from(next, base)) ||
	    (adds && base == ASSEMBLER_SCRATCH &&
	     !loads_word_from(instruction_at(code, size, 2 * INSTRUCTION), base)))
		return false;
	*ret_address = ((pc >> 12) + pages) * 4096 + (adds ? low : low * WORD);
	return true;
}

uint64_t arch_go_ticks(void)
{
	return clock_ns(CLOCK_MONOTONIC);
}

#endif
