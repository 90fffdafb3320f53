/* Folded stacks: lines of `root;...;leaf COUNT`. */
#pragma once

#include "common/profile.h"

/* Whether the bytes start with the byte-order mark of UTF-16. */
bool folded_is_utf16(const void *bytes, size_t size);

/* The profile has one type, samples/count. The message names the line but not the file. */
int folded_decode(const void *bytes, size_t size, struct profile **ret, struct error *error);

/* The same for lines that have no count, and are worth 1 each. */
int folded_decode_lines(const void *bytes, size_t size, struct profile **ret, struct error *error);
