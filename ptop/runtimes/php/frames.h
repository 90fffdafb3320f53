/*
 * PHP's chain of frames: the recipe that copies it, and the names of what was copied. A request's functions
 * are freed when it ends, so a sample takes the hash or the start of each name, and what is read later must
 * match that.
 */
#pragma once

#include "ptop/runtimes/cache.h"
#include "ptop/runtimes/php/layout.h"
#include "ptop/runtimes/runtime.h"

/* Places in a link: of the pointer to a string, and of the string. */
struct php_string_place {
	int pointer, string;
	size_t text_bytes; /* how much of its text the link has */
};

struct php_frames {
	const struct php_layout *layout;
	struct {
		int instruction, function, flags, type, class, lines, line;
		struct php_string_place name, class_name, file;
	} at;
	struct cache strings;
};

/* Completes a recipe whose hops so far lead to the innermost frame. */
void php_frames_describe(struct php_frames *frames, struct recipe *recipe);

int php_frames_decode(struct php_frames *frames, struct runtime_sample *sample);
