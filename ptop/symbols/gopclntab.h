/* Go's own function table, which survives stripping. */
#pragma once

#include "common/base.h"

struct gopclntab;

/* What the unwinder needs at one address. */
struct go_frame {
	char name[64];	   /* of the real function, not an inlined one; cut to fit */
	uint32_t sp_delta; /* how far the stack pointer has moved since the function's entry */
	bool is_top;	   /* nothing calls it: the root of a stack */
	bool writes_sp;	   /* it may have switched stacks, so sp_delta may not hold */
};

/* Returns -ENOENT outside Go code (as in cgo's C functions) and -EBADMSG for a damaged table. */
int gopclntab_frame(struct gopclntab *table, uint64_t address, struct go_frame *ret);
