/* x86-64, for arch.h. */
#pragma once

#define ARCH_FP 6
#define ARCH_SP 7
#define ARCH_PC 16
#define ARCH_GOROUTINE_REGISTER 14
/* In a signal frame, which is 16-aligned: where ucontext_t has the alternate stack and the interrupted sp. */
#define ARCH_SIGNAL_STACK_AT 16
#define ARCH_SIGNAL_SP_AT 160
#define ARCH_RED_ZONE 128	    /* a leaf function's data may lie this far below sp */
#define ARCH_RETURN_ADDRESS_BYTES 8 /* how much stack a call takes */
/* Where thread-local slots start and which way they run, and whether Go has one only when it links C. */
#define ARCH_GO_TLS_FIRST (-8)
#define ARCH_GO_TLS_STEP (-8)
#define ARCH_GO_TLS_NEEDS_C false

static __always_inline __u64 arch_thread_pointer(struct task_struct *task)
{
	return task->thread.fsbase;
}

static __always_inline void arch_read_registers(struct task_struct *task, struct user_state *state)
{
	struct pt_regs *regs = (struct pt_regs *)bpf_task_pt_regs(task);
	__u64 *to = state->registers;

	to[0] = regs->ax, to[1] = regs->dx, to[2] = regs->cx, to[3] = regs->bx;
	to[4] = regs->si, to[5] = regs->di, to[6] = regs->bp, to[7] = regs->sp;
	to[8] = regs->r8, to[9] = regs->r9, to[10] = regs->r10, to[11] = regs->r11;
	to[12] = regs->r12, to[13] = regs->r13, to[14] = regs->r14, to[15] = regs->r15;
	to[ARCH_PC] = regs->ip;
	state->newborn = regs->ax == 0 && (regs->orig_ax == __NR_clone3 ||
					   (regs->orig_ax == __NR_clone && regs->si == regs->sp));
}

/* The syscall that a thread is in, or NO_SYSCALL. A 32-bit program numbers them differently, so it has none.
 */
static __always_inline __u32 arch_syscall_number(struct pt_regs *regs)
{
	return (__u16)regs->cs == 0x33 && regs->orig_ax < ARCH_SYSCALLS_MAX ? regs->orig_ax : NO_SYSCALL;
}

/* Arguments 0 to 3 of a function that is being entered. */
static __always_inline __u64 arch_argument(struct pt_regs *regs, int index)
{
	return index == 0 ? regs->di : index == 1 ? regs->si : index == 2 ? regs->dx : regs->cx;
}

/* The first three of a syscall, even as it returns. */
static __always_inline __u64 arch_syscall_argument(struct pt_regs *regs, int index)
{
	return arch_argument(regs, index);
}

static __always_inline __u64 arch_return_value(struct pt_regs *regs)
{
	return regs->ax;
}

/* Of a function that is being entered. */
static __always_inline __u64 arch_return_address(struct pt_regs *regs)
{
	__u64 address;

	bpf_probe_read_user(&address, sizeof(address), (const void *)regs->sp);
	return address;
}

#define ARCH_OLD_OPEN_SYSCALLS \
	case __NR_open:        \
	case __NR_creat:
