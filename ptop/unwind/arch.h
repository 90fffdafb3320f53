/* All that the unwinder knows about the processor. The functions are in arch.c. */
#pragma once

#include <elf.h>

#include "common/base.h"

#if defined(__x86_64__)

#define ARCH_ELF_MACHINE EM_X86_64
/* DWARF's numbers. */
#define ARCH_FP 6
#define ARCH_SP 7
#define ARCH_PC 16
#define ARCH_REGISTER_COUNT 17
/* What a caller can rely on after a call, the return address last. */
#define ARCH_PRESERVED_REGISTERS              \
	{                                     \
		3, 6, 12, 13, 14, 15, ARCH_PC \
	}
#define ARCH_PRESERVED_COUNT 7
#define ARCH_CALL_SIZE_MAX 7
/* How much of the system stack Go takes before it calls C. */
#define ARCH_GO_C_CALL_BYTES_MAX 80
/* Two functions that do nothing, for timing a uprobe on an instruction that is emulated and one that is not.
 */
#define ARCH_EMULATED_STUB "push %rbp; pop %rbp; ret"
#define ARCH_STEPPED_STUB "mov %rdi, %rax; ret"

#else
#error "This processor is not supported."
#endif

struct registers {
	uint64_t values[ARCH_REGISTER_COUNT];
};

struct snapshot;

/* Each of these turns a function's registers into its caller's, and returns false when it cannot. */

/* By the chain of frame pointers. */
bool arch_step_frame_pointer(const struct snapshot *snapshot, struct registers *registers);
/* For a function that has made no frame; false if the stack pointer shows that it has. */
bool arch_step_frameless(const struct snapshot *snapshot, struct registers *registers);
/* For assembly that keeps its old sp in a scratch register and does not say so, as OpenSSL's bn_gather5. */
bool arch_step_unannounced(const struct snapshot *snapshot, struct registers *registers);
/* For a Go function that has moved the stack pointer by that much. */
bool arch_step_go(const struct snapshot *snapshot, struct registers *registers, uint32_t sp_delta);
/* From the code to which a signal handler returns, to the code that the signal interrupted. */
bool arch_step_signal_return(const struct snapshot *snapshot, struct registers *registers);

/* For Go's way into C, when it was on the system stack already and only realigned it. */
bool arch_step_go_c_call(const struct snapshot *snapshot, struct registers *registers, uint32_t sp_delta);

/* For a Go function that keeps its old sp in a register while it moves it: whether it has come that far. */
bool arch_go_has_realigned(const struct registers *registers, uint32_t sp_delta);

/* Whether `offset` is in, or just past, the code to which a signal handler returns. */
bool arch_is_in_signal_return(const uint8_t *image, size_t size, size_t offset);
/* Whether this is the code to which a function that makecontext() started returns. */
bool arch_is_coroutine_exit(const uint8_t *code, size_t size);

/* Whether these bytes end in a call instruction. */
bool arch_ends_in_call(const uint8_t code[ARCH_CALL_SIZE_MAX]);

/* Whether the kernel must single-step this instruction when a uprobe is on it. */
bool arch_probe_is_stepped(const uint8_t code[2]);

/* Whether the instruction at `pc` loads a 64-bit global as Go's compiler would, or its address, and which. */
bool arch_go_variable(const uint8_t *code, size_t size, uint64_t pc, uint64_t *ret_address);

/* The clock by which Go's runtime times contention. */
uint64_t arch_go_ticks(void);
