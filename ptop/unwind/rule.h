/* How to get from one instruction to its function's caller. A rule is worked out once and then kept. */
#pragma once

#include <elfutils/libdw.h>

#include "ptop/unwind/arch.h"

enum rule_kind {
	RULE_UNKNOWN_CODE, /* in no file that we have, as a JIT's is: only frame pointers can help */
	RULE_NONE,	   /* in a file that says nothing of it */
	RULE_NOT_CALLED,   /* no call returns here, so whatever led to it was wrong */
	RULE_ROOT,
	RULE_COROUTINE_ROOT, /* the same, but returned to without a call */
	RULE_OFFSETS,	     /* nearly all call frame information */
	RULE_EXPRESSION,     /* the rest of it */
	RULE_SIGNAL_RETURN,
	RULE_GO,
};

/* Functions of Go's runtime that the unwinder must treat specially. */
enum go_role {
	GO_PLAIN,
	GO_PLACEHOLDER, /* stands for the point at which a goroutine left its stack; not a real frame */
	GO_SWITCHES,	/* runs its callee on the system stack */
	GO_CALLS_C,	/* the same, and realigns that stack */
	GO_CALLED_BACK, /* is called by C on the system stack, and runs its callee on the goroutine's */
	GO_LEAVES,	/* gives the thread up to the scheduler */
	GO_GROWS_STACK, /* switches, but its callee may move on to another goroutine */
	GO_SCHEDULES,	/* that is what it then calls */
	GO_CLONES,	/* goes on in the new thread, where it has no caller */
	GO_REALIGNS,	/* moves sp in a way that only its frame pointer undoes */
	GO_INTERRUPTS,	/* its caller did not call it, but was stopped at that instruction */
	GO_LAYS_OUT_ITS_FRAME, /* so a link register is not saved where the compiler would put it */
};

struct rule {
	uint8_t kind;
	uint8_t go_role;
	uint8_t cfa_register;
	bool is_signal_frame;
	int32_t offset; /* of the canonical frame address from that register; for Go, how far sp has moved */
	union {
		int16_t saved_at[ARCH_PRESERVED_COUNT]; /* from the frame address; 0 for a register left alone
							 */
		Dwarf_Frame *frame;			/* RULE_EXPRESSION owns this */
	};
};

static inline void rule_free(struct rule *rule)
{
	if (rule->kind == RULE_EXPRESSION)
		free(rule->frame);
}
