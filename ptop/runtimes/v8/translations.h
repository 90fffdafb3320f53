/*
 * In V8 13.6, Maglev's code has no table of positions. But each call and each check in it has a
 * translation: how to make the interpreter's frames in its place. That lists the inlined functions.
 */
#pragma once

#include "common/vec.h"

#define V8_SAFEPOINTS_HEADER_BYTES 16

struct v8_translated_frame {
	int32_t bytecode_offset;
	int32_t function; /* an index of the code's literals */
};

/* The size of the rows that follow the header of a table of safepoints. */
uint64_t v8_safepoints_size(const uint8_t header[V8_SAFEPOINTS_HEADER_BYTES]);

/* Which of the code's ways to deoptimize belongs to the call that returns to that offset, or -1. */
int64_t v8_safepoint_at(const uint8_t header[V8_SAFEPOINTS_HEADER_BYTES], const uint8_t *rows,
			uint64_t offset);

#define V8_BRANCH_BYTES 6

/* How far a conditional branch goes from its own start, or 0 for bytes that cannot be one. */
int64_t v8_branch_distance(const uint8_t code[V8_BRANCH_BYTES]);

/* The frames of the translation at that offset in the table, outermost first. Returns their count, or 0. */
size_t v8_translation_frames(const struct buffer *table, size_t start, struct v8_translated_frame *frames,
			     size_t count_max);
