/* arm64, for arch.h. What each name means is in arch_x86.h. */
#pragma once

#define ARCH_FP 29
#define ARCH_SP 31
#define ARCH_PC 32
#define ARCH_GOROUTINE_REGISTER 28
#define ARCH_SIGNAL_STACK_AT 144
#define ARCH_SIGNAL_SP_AT 560
#define ARCH_RED_ZONE 8 /* C has none, but Go saves the frame pointer there */
#define ARCH_RETURN_ADDRESS_BYTES 0
#define ARCH_GO_TLS_FIRST 16
#define ARCH_GO_TLS_STEP 8
#define ARCH_GO_TLS_NEEDS_C true
#define ARCH_OLD_OPEN_SYSCALLS

#define LINK_REGISTER 30
#define SYSCALL_REGISTER 8
#define PSTATE_32_BIT 0x10

/* A thread sets its own without the kernel, which learns of it at the next context switch. */
static __always_inline __u64 arch_thread_pointer(struct task_struct *task)
{
	return task->thread.uw.tp_value;
}

static __always_inline void arch_read_registers(struct task_struct *task, struct user_state *state)
{
	struct pt_regs *regs = (struct pt_regs *)bpf_task_pt_regs(task);
	__u64 *to = state->registers;

	/* x0 to x30, sp and pc, which is DWARF's order too. A 32-bit program uses them otherwise. */
	bpf_probe_read_kernel(to, regs->pstate & PSTATE_32_BIT ? 0 : ARCH_PC * sizeof(*to), regs);
	to[ARCH_PC] = regs->pc;
	state->newborn = to[0] == 0 && (regs->syscallno == __NR_clone3 ||
					(to[SYSCALL_REGISTER] == __NR_clone && to[1] == to[ARCH_SP]));
}

static __always_inline __u32 arch_syscall_number(struct pt_regs *regs)
{
	__u32 number = regs->syscallno;

	return !(regs->pstate & PSTATE_32_BIT) && number < ARCH_SYSCALLS_MAX ? number : NO_SYSCALL;
}

static __always_inline __u64 arch_argument(struct pt_regs *regs, int index)
{
	return index == 0   ? regs->regs[0]
	       : index == 1 ? regs->regs[1]
	       : index == 2 ? regs->regs[2]
			    : regs->regs[3];
}

static __always_inline __u64 arch_syscall_argument(struct pt_regs *regs, int index)
{
	return index == 0 ? regs->orig_x0 : arch_argument(regs, index);
}

static __always_inline __u64 arch_return_value(struct pt_regs *regs)
{
	return regs->regs[0];
}

static __always_inline __u64 arch_return_address(struct pt_regs *regs)
{
	return regs->regs[LINK_REGISTER];
}
