/* Names that stay the same when unchanged code is built or run again. */
#pragma once

#include "common/base.h"

/*
 * Copies `name` without what a rebuild changes: clone suffixes, symbol versions, Rust hashes, closure and
 * lambda numbers, addresses, offsets and line numbers. Stripped code is left with its module's name alone.
 * The result is never longer than `name`, is cut to fit `size` (at least 1) and ends in a NUL. Returns its
 * length.
 */
size_t frame_name_normalize(char *out, size_t size, const char *name);

/* The length of the part of a normalized name that names the function in which a closure is written. */
size_t frame_name_enclosing_length(const char *name);

/* Whether this stands for code with no symbol: an address, MODULE+0xSTART or [MODULE]. */
bool frame_name_is_unnamed(const char *name);
