#include "ptop/unwind/arch.h"

#include <sys/ucontext.h>

#include "ptop/unwind/rule.h"
#include "ptop/unwind/snapshot.h"

#if defined(__x86_64__)

#define WORD sizeof(uint64_t)

enum {
	RBX = 3,
	R10 = 10,
	R12 = 12
};

void arch_return(struct registers *registers)
{
	(void)registers;
}

/* Instructions differ in length, and there are too many kinds to follow. */
bool arch_read_rule(const uint8_t *image, size_t size, size_t offset, bool is_call, struct rule *ret)
{
	(void)image, (void)size, (void)offset, (void)is_call, (void)ret;
	return false;
}

bool arch_sets_frame_pointer(const struct rule *rule)
{
	return rule->kind == RULE_OFFSETS && rule->cfa_register == ARCH_FP;
}

void arch_settle_stack_pointer(const struct rule *rule, struct registers *registers)
{
	(void)rule, (void)registers;
}

/* A leaf that has none has been left by arch_step_frameless() already. */
bool arch_leaf_has_frame(const struct snapshot *snapshot, const struct registers *registers)
{
	(void)snapshot, (void)registers;
	return true;
}

static bool return_from(const struct snapshot *snapshot, struct registers *registers, uint64_t slot)
{
	registers->values[ARCH_SP] = slot + WORD;
	return snapshot_read(snapshot, slot, &registers->values[ARCH_PC]);
}

bool arch_step_frame_pointer(const struct snapshot *snapshot, struct registers *registers)
{
	uint64_t frame = registers->values[ARCH_FP];

	return frame % WORD == 0 && snapshot_read(snapshot, frame, &registers->values[ARCH_FP]) &&
	       return_from(snapshot, registers, frame + WORD);
}

bool arch_step_frameless(const struct snapshot *snapshot, struct registers *registers)
{
	/* Calls are made with sp a multiple of 16, so a return address lies between two. */
	return registers->values[ARCH_SP] % 16 == WORD &&
	       return_from(snapshot, registers, registers->values[ARCH_SP]);
}

bool arch_step_unannounced(const struct snapshot *snapshot, struct registers *registers)
{
	const uint64_t old_sp = registers->values[R10], frame_bytes_max = 4096;

	return old_sp % 16 == WORD && old_sp - registers->values[ARCH_SP] <= frame_bytes_max &&
	       return_from(snapshot, registers, old_sp);
}

bool arch_step_go(const struct snapshot *snapshot, struct registers *registers, uint32_t sp_delta)
{
	uint64_t slot = registers->values[ARCH_SP] + sp_delta;

	if (sp_delta)
		snapshot_read(snapshot, slot - WORD, &registers->values[ARCH_FP]);
	return return_from(snapshot, registers, slot);
}

bool arch_step_signal_return(const struct snapshot *snapshot, struct registers *registers)
{
	static const int saved_as[ARCH_REGISTER_COUNT] = { REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI,
							   REG_RDI, REG_RBP, REG_RSP, REG_R8,  REG_R9,
							   REG_R10, REG_R11, REG_R12, REG_R13, REG_R14,
							   REG_R15, REG_RIP };
	uint64_t saved = registers->values[ARCH_SP] + offsetof(ucontext_t, uc_mcontext.gregs);

	for (int i = 0; i < ARCH_REGISTER_COUNT; i++)
		if (!snapshot_read(snapshot, saved + saved_as[i] * WORD, &registers->values[i]))
			return false;
	return true;
}

bool arch_step_go_c_call(const struct snapshot *snapshot, struct registers *registers, uint32_t sp_delta)
{
	/* Before Go 1.21 it has no frame, and keeps the old sp here. */
	const uint64_t saved_at = 40;
	uint64_t old_sp;

	if (sp_delta)
		return arch_step_frame_pointer(snapshot, registers);
	return snapshot_read(snapshot, registers->values[ARCH_SP] + saved_at, &old_sp) &&
	       return_from(snapshot, registers, old_sp);
}

bool arch_step_go_realigned(const struct snapshot *snapshot, struct registers *registers, uint32_t sp_delta)
{
	(void)sp_delta;
	return arch_step_frame_pointer(snapshot, registers);
}

/* With every return address on the stack, these three are like any other function. */
#define LIKE_ANY_OTHER __attribute__((alias("arch_step_go")))
bool arch_step_go_injected(const struct snapshot *snapshot, struct registers *registers,
			   uint32_t sp_delta) LIKE_ANY_OTHER;
bool arch_step_go_growth(const struct snapshot *snapshot, struct registers *registers,
			 uint32_t sp_delta) LIKE_ANY_OTHER;
bool arch_step_go_clone(const struct snapshot *snapshot, struct registers *registers,
			uint32_t sp_delta) LIKE_ANY_OTHER;

bool arch_go_has_realigned(const struct registers *registers, uint32_t sp_delta)
{
	const uint64_t *values = registers->values, old_sp = values[ARCH_FP] + WORD - sp_delta;

	return values[RBX] == old_sp || values[R12] == old_sp;
}

static bool has_code(const uint8_t *code, size_t size, const uint8_t *wanted, size_t wanted_size)
{
	return size >= wanted_size && memcmp(code, wanted, wanted_size) == 0;
}

bool arch_is_in_signal_return(const uint8_t *image, size_t size, size_t offset)
{
	/* mov $SYS_rt_sigreturn, %rax; syscall */
	static const uint8_t sigreturn[] = { 0x48, 0xc7, 0xc0, 0x0f, 0, 0, 0, 0x0f, 0x05 };
	static const uint8_t boundaries[] = { 0, 7, 9 };

	for (size_t i = 0; i < ARRAY_SIZE(boundaries) && boundaries[i] <= offset; i++) {
		size_t start = offset - boundaries[i];

		if (has_code(image + start, size - start, sigreturn, sizeof(sigreturn)))
			return true;
	}
	return false;
}

bool arch_is_coroutine_exit(const uint8_t *code, size_t size)
{
	/* glibc's __start_context: endbr64, in some builds; mov %rbx, %rsp */
	static const uint8_t start[] = { 0xf3, 0x0f, 0x1e, 0xfa, 0x48, 0x89, 0xdc };

	return has_code(code, size, start, sizeof(start)) ||
	       has_code(code, size, start + 4, sizeof(start) - 4);
}

/* The length of an instruction FF /2, from its ModRM and SIB bytes. */
static size_t indirect_call_size(uint8_t modrm, uint8_t sib)
{
	unsigned int mode = modrm >> 6, base = modrm & 7;
	bool has_sib = mode != 3 && base == 4;
	bool absolute = mode == 0 && (has_sib ? sib & 7 : base) == 5;

	return 2 + has_sib + (mode == 1 ? 1 : mode == 2 || absolute ? 4 : 0);
}

bool arch_ends_in_call(const uint8_t code[ARCH_CALL_SIZE_MAX])
{
	if (code[ARCH_CALL_SIZE_MAX - 5] == 0xe8)
		return true;
	for (size_t size = 2; size <= ARCH_CALL_SIZE_MAX; size++) {
		const uint8_t *at = code + ARCH_CALL_SIZE_MAX - size;

		if (at[0] == 0xff && (at[1] >> 3 & 7) == 2 &&
		    indirect_call_size(at[1], size > 2 ? at[2] : 0) == size)
			return true;
	}
	return false;
}

bool arch_probe_is_stepped(const uint8_t code[ARCH_PROBED_SIZE])
{
	bool is_push = (code[code[0] == 0x41] & 0xf8) == 0x50, is_jump = code[0] == 0xe9 || code[0] == 0xeb;

	return !is_push && !is_jump;
}

/* A mov or lea, relative to the next instruction. */
bool arch_go_variable(const uint8_t *code, size_t size, uint64_t pc, uint64_t *ret_address)
{
	int32_t distance;

	if (size < 3 + sizeof(distance) || (code[0] & 0xfb) != 0x48 || (code[1] != 0x8b && code[1] != 0x8d) ||
	    (code[2] & 0xc7) != 0x05)
		return false;
	memcpy(&distance, code + 3, sizeof(distance));
	*ret_address = pc + 3 + sizeof(distance) + distance;
	return true;
}

uint64_t arch_go_ticks(void)
{
	return __builtin_ia32_rdtsc();
}

#endif
