/* A code object's table of lines, in each of its three encodings. */
#pragma once

#include "common/reader.h"

/* The line of the instruction that starts `offset` bytes into the bytecode, or 0 if it has none. */
uint32_t python_line_at(int minor, struct reader table, uint32_t first_line, uint64_t offset);
