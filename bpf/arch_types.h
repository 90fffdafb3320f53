/* The kernel types that differ by processor, for kernel.h. */
#pragma once

#if defined(__TARGET_ARCH_x86)

struct pt_regs {
	unsigned long r15, r14, r13, r12, bp, bx, r11, r10, r9, r8, ax, cx, dx, si, di, orig_ax, ip, cs, sp;
};

struct thread_struct {
	unsigned long fsbase;
};

#else
#error "This processor is not supported."
#endif
