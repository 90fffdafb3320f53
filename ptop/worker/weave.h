/* Puts an interpreter's frames in their places among the native ones. */
#pragma once

#include "ptop/runtimes/runtime.h"
#include "ptop/unwind/unwind.h"

struct interpreted_frame {
	uint32_t site;
	bool is_entry;
	uint64_t anchor;
};

struct interpreted_stack {
	struct interpreted_frame frames[UNWIND_DEPTH_MAX]; /* leaf first */
	size_t depth;
	bool is_complete;
	bool is_root; /* what called its last frame is left out */
};

/*
 * The interpreter's loop gives way to the frames that it runs, and the helpers between two of those, which
 * only make the call, are left out. The other helpers, and whatever started the interpreter, are passed
 * through `keep`, which returns the new site or a negative errno. `roles` has an item for each native frame.
 */
int weave(struct unwound *stack, const uint8_t *roles, const struct interpreted_stack *interpreted,
	  int (*keep)(void *context, uint32_t site), void *context);
