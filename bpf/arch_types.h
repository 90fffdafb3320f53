/* The kernel types that differ by processor, for kernel.h. */
#pragma once

#if defined(__TARGET_ARCH_x86)

struct pt_regs {
	unsigned long r15, r14, r13, r12, bp, bx, r11, r10, r9, r8, ax, cx, dx, si, di, orig_ax, ip, cs, sp;
};

struct thread_struct {
	unsigned long fsbase;
};

#elif defined(__TARGET_ARCH_arm64)

struct pt_regs {
	unsigned long long regs[31], pc, pstate, orig_x0;
	int syscallno;
};

struct thread_struct {
	struct {
		unsigned long tp_value;
	} uw;
};

#else
#error "This processor is not supported."
#endif
