#include "ptop/runtimes/hotspot/arch.h"

#include "ptop/unwind/snapshot.h"

bool vm_arch_follows_call(const struct vm_code *code)
{
	return arch_ends_in_call(code->before + sizeof(code->before) - ARCH_CALL_SIZE_MAX);
}

#if defined(__x86_64__)

#define PUSH_FP 0x55
#define POP_FP 0x5d
#define CALL 0xe8

static bool sets_fp(const uint8_t *at)
{
	return memcmp(at, "\x48\x8b\xec", 3) == 0 || memcmp(at, "\x48\x89\xe5", 3) == 0;
}

static bool lowers_sp(const uint8_t *at)
{
	return memcmp(at, "\x48\x83\xec", 3) == 0 || memcmp(at, "\x48\x81\xec", 3) == 0;
}

static bool stores_fp(const uint8_t *at)
{
	return memcmp(at, "\x48\x89\x6c\x24", 4) == 0 || memcmp(at, "\x48\x89\xac\x24", 4) == 0;
}

/* An absent frame shows in the stack pointer, so it need not be told here. */
enum vm_posture vm_arch_posture(const struct vm_code *code, bool in_prologue)
{
	const uint8_t *end = code->before + sizeof(code->before);

	if (code->at[0] == POP_FP || (end[-1] == PUSH_FP && (sets_fp(code->at) || lowers_sp(code->at))) ||
	    (end[-4] == PUSH_FP && sets_fp(end - 3)))
		return VM_FRAME_LINKED;
	return in_prologue && stores_fp(code->at) ? VM_FRAME_RESERVED : VM_FRAME_BUILT;
}

bool vm_arch_is_frameless(uint64_t sp)
{
	return sp % 16 == VM_CALL_BYTES;
}

uint64_t vm_arch_unsaved_return(const struct snapshot *snapshot, const struct registers *registers,
				uint64_t frame_bytes)
{
	uint64_t pc = 0;

	snapshot_read(snapshot, registers->values[ARCH_SP] + frame_bytes - VM_CALL_BYTES, &pc);
	return pc;
}

/* test %eax, (register), with or without a prefix */
bool vm_arch_polls(const struct vm_code *code, int distance)
{
	const uint8_t *at = (const uint8_t *)code + sizeof(code->before) + distance;

	return at[at[0] == 0x41] == 0x85;
}

uint64_t vm_arch_callee(const struct vm_code *code, uint64_t pc)
{
	const uint8_t *operand = code->before + sizeof(code->before) - sizeof(int32_t);
	int32_t distance;

	memcpy(&distance, operand, sizeof(distance));
	return operand[-1] == CALL ? pc + distance : 0;
}

#elif defined(__aarch64__)

#define PUSH_LINK 0xa9bf7bfd /* stp x29, x30, [sp, #-16]! */
#define POP_LINK 0xa8c17bfd  /* ldp x29, x30, [sp], #16 */
#define SET_FP 0x910003fd    /* mov x29, sp */
#define RETURN 0xd65f03c0

/* Counted from the one at the pc. */
static uint32_t instruction(const struct vm_code *code, int index)
{
	uint32_t word;

	memcpy(&word, (const uint8_t *)code + sizeof(code->before) + index * (int)sizeof(word), sizeof(word));
	return word;
}

/* stp x29, x30, [sp, #N] */
static bool stores_link(uint32_t word)
{
	return (word & 0xffc07fff) == 0xa9007bfd;
}

/* add sp, sp, #N */
static bool raises_sp(uint32_t word)
{
	return (word & 0xff8003ff) == 0x910003ff;
}

/* Between giving its frame back and returning, a method only polls for a safepoint. */
static bool has_given_frame_back(const struct vm_code *code)
{
	for (int i = 0; i < (int)(sizeof(code->at) / sizeof(uint32_t)); i++) {
		if (instruction(code, i) == RETURN)
			return true;
		if (raises_sp(instruction(code, i)) || instruction(code, i) == POP_LINK)
			return false;
	}
	return false;
}

static bool has_saved_link(const struct vm_code *code)
{
	for (int i = 1; i <= (int)(sizeof(code->before) / sizeof(uint32_t)); i++)
		if (stores_link(instruction(code, -i)) || instruction(code, -i) == PUSH_LINK)
			return true;
	return false;
}

enum vm_posture vm_arch_posture(const struct vm_code *code, bool in_prologue)
{
	if (stores_link(instruction(code, 0)))
		return VM_FRAME_RESERVED;
	if (instruction(code, 0) == POP_LINK || instruction(code, -1) == PUSH_LINK ||
	    (instruction(code, -2) == PUSH_LINK && instruction(code, -1) == SET_FP))
		return VM_FRAME_LINKED;
	return has_given_frame_back(code) || (in_prologue && !has_saved_link(code)) ? VM_FRAME_ABSENT
										    : VM_FRAME_BUILT;
}

bool vm_arch_is_frameless(uint64_t sp)
{
	(void)sp;
	return false;
}

uint64_t vm_arch_unsaved_return(const struct snapshot *snapshot, const struct registers *registers,
				uint64_t frame_bytes)
{
	(void)snapshot, (void)frame_bytes;
	return registers->values[ARCH_LR];
}

/* ldr wzr, [register] */
bool vm_arch_polls(const struct vm_code *code, int distance)
{
	return distance % 4 == 0 && (instruction(code, distance / 4) & 0xfffffc1f) == 0xb940001f;
}

/* bl, with 26 signed bits of distance in instructions */
uint64_t vm_arch_callee(const struct vm_code *code, uint64_t pc)
{
	uint32_t call = instruction(code, -1);

	return call >> 26 == 0x25 ? pc - sizeof(call) + ((int32_t)(call << 6) >> 4) : 0;
}

#endif
