/* CPython's chain of frames: the recipe that copies it, and the names of what was copied. */
#pragma once

#include "ptop/runtimes/cache.h"
#include "ptop/runtimes/python/code.h"

struct python_frames {
	const struct python_layout *layout;
	uint64_t code_type;
	/* Places in a link. */
	struct {
		int code, instruction, entry, bytecode_copy, type, first_line, file, name, lines, name_string;
	} at;
	struct cache codes;
};

/* Completes a recipe whose hops so far lead to the thread's state. */
void python_frames_describe(struct python_frames *frames, struct recipe *recipe);

int python_frames_decode(struct python_frames *frames, struct runtime_sample *sample);
