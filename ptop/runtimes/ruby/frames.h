/* Ruby's array of control frames: the recipe that copies it, and the names of what was copied. */
#pragma once

#include "ptop/runtimes/cache.h"
#include "ptop/runtimes/ruby/iseq.h"

struct ruby_frames {
	const struct ruby_layout *layout;
	uint64_t symbols; /* without it, methods that are written in C are left out */
	/* Places in a link. */
	struct {
		int pc, iseq, environment, flags, method, called_id, body, instructions, path, label,
			first_line, label_string;
	} at;
	struct cache names; /* of instruction sequences by their keys, and of symbols by their ids */
};

/* Completes a recipe whose hops so far lead to the thread's execution context. */
void ruby_frames_describe(struct ruby_frames *frames, struct recipe *recipe);

int ruby_frames_decode(struct ruby_frames *frames, struct runtime_sample *sample);
