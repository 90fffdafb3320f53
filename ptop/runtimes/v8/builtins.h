/*
 * V8's built-in functions and its interpreter are in its file. So that generated code can reach them by short
 * calls, it may map them again, and where it cannot open the file it copies them.
 */
#pragma once

#include "ptop/runtimes/v8/heap.h"

static inline bool v8_is_builtin(const struct v8 *v8, uint64_t file_address)
{
	return file_address - v8->layout.builtins < v8->layout.builtins_size;
}

/* For a pc in such a copy, the same place in the file's own mapping. Otherwise 0. */
uint64_t v8_builtin_original(struct v8 *v8, uint64_t pc);
/* The same, but it reads nothing, and so knows only the pages that have been asked about. */
uint64_t v8_builtin_known_original(const struct v8 *v8, uint64_t pc);
