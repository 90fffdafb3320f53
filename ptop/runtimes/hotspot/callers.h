/*
 * Finds the caller of a frame in generated code. Compiled frames have a fixed size and no frame pointer, but
 * a thread can be caught half way into one. So each caller that is worked out is also checked: it must be
 * a place that a call returns to, with a frame that makes sense.
 */
#pragma once

#include "ptop/runtimes/hotspot/sites.h"

struct vm_frame {
	uint64_t pc, sp, fp;
};

struct vm_walk {
	struct vm *vm;
	struct runtime_sample *sample;
	const struct registers *registers;
	bool is_call; /* otherwise the thread was interrupted here, and all its registers are known */
	struct vm_frame frame, caller;
};

/* 0 outside what was copied. */
static inline uint64_t vm_walk_slot(const struct vm_walk *walk, uint64_t base, int index)
{
	uint64_t word = 0;

	snapshot_read(walk->sample->snapshot, base + index * (int64_t)sizeof(word), &word);
	return word;
}

/* The method of an interpreted frame, or NULL when it is not one, or not a whole one. */
const struct vm_method *vm_walk_interpreted_method(const struct vm_walk *walk, struct vm_frame frame);

/* For a compiled frame: deoptimization sends it to a handler, and keeps the pc that it had in the frame. */
uint64_t vm_walk_original_pc(const struct vm_walk *walk, const struct vm_blob *blob, struct vm_frame frame);

/* Each of these sets `caller` and returns true, or finds none. */

bool vm_leave_compiled(struct vm_walk *walk, const struct vm_blob *blob, const struct vm_site *site);
bool vm_leave_stub(struct vm_walk *walk, const struct vm_blob *blob, const struct vm_site *site);
bool vm_leave_interpreted(struct vm_walk *walk);
/* For the interpreter while it makes a frame or gives one back. */
bool vm_leave_unfinished(struct vm_walk *walk);
/* For the frame through which the VM calls Java. */
bool vm_leave_call_stub(struct vm_walk *walk);
/* For a virtual thread whose older frames are frozen in the heap: the caller is on its carrier. */
bool vm_leave_continuation(struct vm_walk *walk);

/* Whether the call that `caller` returns from leads to that blob now. */
bool vm_caller_still_calls(const struct vm_walk *walk, const struct vm_blob *blob);
