/* What is particular to the code that HotSpot generates for one processor. */
#pragma once

#include "ptop/unwind/arch.h"

/* An interpreted frame, in words from its frame pointer. */
#define VM_FRAME_CALLER_SP (-1)
#define VM_FRAME_LAST_SP (-2) /* 0 unless it is calling a Java method */
#define VM_FRAME_METHOD (-3)

/* Registers have DWARF's numbers. */
#if defined(__x86_64__)

#define VM_FRAME_BYTECODE (-8)
#define VM_METHOD_REGISTER 3	/* rbx */
#define VM_BYTECODE_REGISTER 13 /* r13 */
#define VM_CALLER_SP_REGISTER(version) 13
/* Where the interpreter and the adapters keep the return address, and the caller's sp, while they move them.
 */
#define VM_HANDOVER_PC_REGISTERS 0, 13
#define VM_HANDOVER_SP_REGISTERS 13, 3
#define VM_CALL_BYTES 8 /* of stack, that a call takes */

#elif defined(__aarch64__)

#define VM_FRAME_BYTECODE (-9)
#define VM_METHOD_REGISTER 12
#define VM_BYTECODE_REGISTER 22
#define VM_CALLER_SP_REGISTER(version) ((version) >= 20 ? 19 : 13)
#define VM_HANDOVER_PC_REGISTERS ARCH_LR
#define VM_HANDOVER_SP_REGISTERS 19, 13
#define VM_CALL_BYTES 0

#endif

/* The bytes on either side of an instruction's start. */
struct vm_code {
	uint8_t before[48], at[16];
};

/* How much of its frame a method has, in its prologue, body or epilogue. */
enum vm_posture {
	VM_FRAME_BUILT,	   /* all of it, ending in the caller's frame pointer and the return address */
	VM_FRAME_RESERVED, /* all of the room, but it has saved nothing there yet */
	VM_FRAME_LINKED,   /* only those two words */
	VM_FRAME_ABSENT,
};

enum vm_posture vm_arch_posture(const struct vm_code *code, bool in_prologue);
/* Whether the stack pointer alone shows that there is no frame. */
bool vm_arch_is_frameless(uint64_t sp);
/* The return address of code that has not saved it, once `frame_bytes` have been given back. Or 0. */
uint64_t vm_arch_unsaved_return(const struct snapshot *snapshot, const struct registers *registers,
				uint64_t frame_bytes);

/* Whether the instruction that many bytes from the pc can be a poll for a safepoint. */
bool vm_arch_polls(const struct vm_code *code, int distance);
bool vm_arch_follows_call(const struct vm_code *code);
/* The target of the direct call that returns to `pc`, or 0. */
uint64_t vm_arch_callee(const struct vm_code *code, uint64_t pc);
