/* V8's packed tables, from an offset in code to a place in the source. */
#pragma once

#include "common/vec.h"
#include "ptop/runtimes/v8/layout.h"

struct v8_position {
	int32_t offset;	  /* in the script's text, or -1 */
	int32_t inlining; /* which inlined call it is in, or -1 */
};

struct v8_position v8_position_unpack(uint64_t packed);

/* The last position that is given for that offset in bytecode or machine code, or for an earlier one. */
struct v8_position v8_position_at(const struct v8_layout *layout, const struct buffer *table, int64_t offset);

/* The offset of the bytecode that baseline code runs at that offset, or -1. */
int64_t v8_baseline_bytecode(const struct v8_layout *layout, const struct buffer *table,
			     const struct buffer *bytecode, uint64_t offset);
