/*
 * Which function a frame on the stack belongs to. The frame holds a closure, which may be moved or freed
 * within a millisecond, so the probes follow the frame pointers and copy what identifies each function.
 */
#pragma once

#include "ptop/runtimes/v8/code.h"

/* The recipe, and where its links have each thing. */
struct v8_links {
	struct recipe recipe;
	int closure_at, shared_at, number_at, script_id_at;
};

struct v8_links v8_links_for(const struct v8_layout *layout);

/* The words under a frame pointer. Those that have not been pushed yet are 0. */
struct v8_frame {
	uint64_t pointer;
	uint64_t context, closure, bytecode, bytecode_offset;
};

struct v8_frame v8_frame_read(const struct snapshot *snapshot, uint64_t fp, uint64_t sp);

/* For a frame that is no function's, what it is for. Otherwise 0. */
static inline uint64_t v8_frame_kind(const struct v8_frame *frame)
{
	return frame->context & 1 ? 0 : frame->context >> 1;
}

/* Whether the code is for that frame of that function. */
bool v8_frame_runs(const struct v8_frame *frame, const struct v8_function *function,
		   const struct v8_code *code);

/*
 * `code` is what is at the frame's pc, or NULL. `next_link` is where to start looking in the chain, and moves
 * on with the walk.
 */
bool v8_frame_function(struct v8 *v8, const struct v8_links *links, const struct snapshot *snapshot,
		       size_t *next_link, const struct v8_frame *frame, const struct v8_code *code,
		       struct v8_function *ret);
