/* Where each release of Ruby keeps things. The tests compare these with its headers, where it ships them. */
#pragma once

#include <stdbool.h>

struct ruby_layout {
	int minor;
	int frame_size;
	int body_lines, line_entry_size;
	bool first_line_is_object;
	int embedded_text_at; /* before 3.2, a short string has its length among its flags */
};

/* NULL for a release that is not supported. */
const struct ruby_layout *ruby_layout_find(int minor);

/* The rest is the same in all of them. */
enum {
	RUBY_CONTEXT_STACK = 0,
	RUBY_CONTEXT_FRAME = 16,
	RUBY_FRAME_PC = 0,
	RUBY_FRAME_ISEQ = 16,
	RUBY_FRAME_ENVIRONMENT = 32,
	RUBY_ENVIRONMENT_METHOD = -16, /* the frame's flags are at 0 */
	RUBY_METHOD_CALLED_ID = 24,
	RUBY_ISEQ_BODY = 16,
	RUBY_BODY_LENGTH = 4,
	RUBY_BODY_INSTRUCTIONS = 8,
	RUBY_BODY_PATH = 64,
	RUBY_BODY_LABEL = 80,
	RUBY_BODY_FIRST_LINE = 88,
	RUBY_LINES_ENTRIES = 0,
	RUBY_LINES_COUNT = 16,
	RUBY_LINES_INDEX = 24,
	RUBY_STRING_LENGTH = 16,
	RUBY_STRING_POINTER = 24,
	RUBY_ARRAY_LENGTH = 16, /* a short array has its items here instead */
	RUBY_ARRAY_POINTER = 32,
};

enum {
	RUBY_FRAME_KIND_MASK = 0x7fff0001,
	RUBY_FRAME_OF_C_METHOD = 0x55550001,
	RUBY_FRAME_PLACEHOLDER = 0x79990001,
	RUBY_FRAME_IS_ENTRY = 0x20,
	RUBY_FRAME_IS_NATIVE = 0x80,
	RUBY_TYPE_MASK = 0x1f,
	RUBY_TYPE_STRING = 0x05,
	RUBY_TYPE_ARRAY = 0x07,
	RUBY_ISEQ_MASK = 0xf01f,
	RUBY_ISEQ_FLAGS = 0x701a,
	RUBY_STRING_IS_OUTSIDE = 0x2000,
	RUBY_ARRAY_IS_INSIDE = 0x2000,
};
