/* All that the unwinder knows about the processor. The functions are in arch_x86.c and arch_arm64.c. */
#pragma once

#include <elf.h>

#include "common/base.h"

#if defined(__x86_64__)

#define ARCH_ELF_MACHINE EM_X86_64
/* DWARF's numbers. */
#define ARCH_FP 6
#define ARCH_SP 7
#define ARCH_PC 16
#define ARCH_RETURN_ADDRESS ARCH_PC
#define ARCH_REGISTER_COUNT 17
/* What a caller can rely on after a call, the return address last. */
#define ARCH_PRESERVED_REGISTERS                          \
	{                                                 \
		3, 6, 12, 13, 14, 15, ARCH_RETURN_ADDRESS \
	}
#define ARCH_PRESERVED_COUNT 7
#define ARCH_CALL_SIZE_MAX 7
#define ARCH_PROBED_SIZE 2
/* The loader's and musl's start-up code has no rules, but only it can be this near the top of the stack. */
#define ARCH_STARTUP_FRAME_BYTES 128
/* How much of the system stack Go takes before it calls C. */
#define ARCH_GO_C_CALL_BYTES_MAX 80
/* Where the frame of a callback from C keeps the place at which switches landed before it. */
#define ARCH_GO_CALLBACK_SP_AT 0
/* Two functions that do nothing, for timing a uprobe on an instruction that is emulated and one that is not.
 */
#define ARCH_EMULATED_STUB "push %rbp; pop %rbp; ret"
#define ARCH_STEPPED_STUB "mov %rdi, %rax; ret"

#elif defined(__aarch64__)

#define ARCH_ELF_MACHINE EM_AARCH64
#define ARCH_FP 29
#define ARCH_LR 30 /* 0 once a call has overwritten it, so it is known only in a leaf */
#define ARCH_SP 31
#define ARCH_PC 32
#define ARCH_RETURN_ADDRESS ARCH_LR
#define ARCH_REGISTER_COUNT 33
#define ARCH_PRESERVED_REGISTERS                                                     \
	{                                                                            \
		19, 20, 21, 22, 23, 24, 25, 26, 27, 28, ARCH_FP, ARCH_RETURN_ADDRESS \
	}
#define ARCH_PRESERVED_COUNT 12
#define ARCH_CALL_SIZE_MAX 4
#define ARCH_PROBED_SIZE 4
#define ARCH_STARTUP_FRAME_BYTES 320 /* musl's thread record lies under the thread pointer */
#define ARCH_GO_C_CALL_BYTES_MAX 16
#define ARCH_GO_CALLBACK_SP_AT 16
#define ARCH_EMULATED_STUB "adr x1, .; ret"
#define ARCH_STEPPED_STUB "mov x1, x0; ret"

#else
#error "This processor is not supported."
#endif

struct registers {
	uint64_t values[ARCH_REGISTER_COUNT];
};

struct rule;
struct snapshot;

/* Goes to the address in ARCH_RETURN_ADDRESS, without the signature that it may have. */
void arch_return(struct registers *registers);

/* Works out a RULE_OFFSETS from the instructions at `offset`, on a processor whose code allows it. */
bool arch_read_rule(const uint8_t *image, size_t size, size_t offset, bool is_call, struct rule *ret);
/* Whether the function that has this rule points the frame pointer at its own frame. */
bool arch_sets_frame_pointer(const struct rule *rule);
/* After a step by the frame pointer, which may tell only a bound: mends sp by the caller's own rule. */
void arch_settle_stack_pointer(const struct rule *rule, struct registers *registers);
/* For a leaf in a file that has no rule for it: false if the frame pointer may still be its caller's. */
bool arch_leaf_has_frame(const struct snapshot *snapshot, const struct registers *registers);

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

/* For a Go function that has moved sp in a way that only its frame pointer undoes. */
bool arch_step_go_realigned(const struct snapshot *snapshot, struct registers *registers, uint32_t sp_delta);
/* For one that a signal handler has made the interrupted code seem to call. */
bool arch_step_go_injected(const struct snapshot *snapshot, struct registers *registers, uint32_t sp_delta);
/* For the one that grows the stack, which is called before its caller has saved anything. */
bool arch_step_go_growth(const struct snapshot *snapshot, struct registers *registers, uint32_t sp_delta);
/* For the one that makes a thread; false if the registers show that this is the new thread. */
bool arch_step_go_clone(const struct snapshot *snapshot, struct registers *registers, uint32_t sp_delta);

/* For a Go function that keeps its old sp in a register while it moves it: whether it has come that far. */
bool arch_go_has_realigned(const struct registers *registers, uint32_t sp_delta);

/* Whether `offset` is in, or just past, the code to which a signal handler returns. */
bool arch_is_in_signal_return(const uint8_t *image, size_t size, size_t offset);
/* Whether this is the code to which a function that makecontext() started returns. */
bool arch_is_coroutine_exit(const uint8_t *code, size_t size);

/* Whether these bytes end in a call instruction. */
bool arch_ends_in_call(const uint8_t code[ARCH_CALL_SIZE_MAX]);

/* Whether the kernel must single-step this instruction when a uprobe is on it. */
bool arch_probe_is_stepped(const uint8_t code[ARCH_PROBED_SIZE]);

/* Whether the instruction at `pc` loads a 64-bit global as Go's compiler would, or its address, and which. */
bool arch_go_variable(const uint8_t *code, size_t size, uint64_t pc, uint64_t *ret_address);

/* The clock by which Go's runtime times contention. */
uint64_t arch_go_ticks(void);
