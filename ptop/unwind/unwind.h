/* From a snapshot to its user stack. This is a plain function of registers, stack bytes and rules. */
#pragma once

#include "ptop/unwind/rule.h"
#include "ptop/unwind/snapshot.h"

#define UNWIND_DEPTH_MAX 1024

struct runtime_place;

/* The process's code. A "site" is the caller's own number for an instruction. */
struct unwind_code {
	/* The site at `pc`, or at the call before it. Returns -EFAULT where no code is mapped. */
	int (*find)(void *context, uint64_t pc, bool is_call, struct rule *ret_rule);
	void *context;
	/* May be NULL. Offers a frame to a runtime, which adds its own sites, and returns a runtime_step. */
	int (*offer)(void *context, uint32_t site, struct runtime_place *place);
	void *offer_context;
};

struct unwound {
	uint32_t sites[UNWIND_DEPTH_MAX]; /* leaf first */
	struct {
		uint64_t pc, sp; /* the pc lies inside an instruction, as a site does */
	} frames[UNWIND_DEPTH_MAX];
	size_t depth;
	bool is_complete; /* the last site is known to have no caller */
};

/* Fails only as `find` and `offer` do, other than by -EFAULT. */
int unwind(const struct snapshot *snapshot, const struct unwind_code *code, struct unwound *ret);
