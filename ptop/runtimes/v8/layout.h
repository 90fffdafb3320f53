/* Where one build of V8 keeps what we read. */
#pragma once

#include "ptop/runtimes/runtime.h"

#define V8_MAJOR_SYMBOL "_ZN2v88internal7Version6major_E"
#define V8_OPCODES_MAX 256
#define V8_OPERAND_SCALES 3

/* What no supported version has moved: offsets in objects, and from a frame pointer. */
enum {
	V8_MAP_TYPE = 12,
	V8_ARRAY_LENGTH = 8,
	V8_ARRAY_ITEMS = 16,
	V8_STRING_LENGTH = 12,
	V8_STRING_FIRST = 16,
	V8_STRING_SECOND = 24,
	V8_SCRIPT_SOURCE = 8,
	V8_SCRIPT_NAME = 16,
	V8_SCRIPT_LINE_OFFSET = 24,
	V8_SCRIPT_ID = 64,
	V8_DEBUG_INFO_SCRIPT = 24,
	V8_SHARED_DATA = 8,
	V8_WRAPPED = 8, /* in each object that stands for another */
	V8_CODE_START = 40,
	V8_FRAME_CONTEXT = -8, /* or, in a frame that is no function's, its kind */
	V8_FRAME_FUNCTION = -16,
	V8_FRAME_BYTECODE = -32,
	V8_FRAME_BYTECODE_OFFSET = -40,
};

struct v8_layout {
	/* These come from the build's own description, or else from our table of versions. */
	int function_shared, function_context;
	int shared_flags; /* the members that we read lie around it */
	int code_deopt_data, code_positions, code_flags, code_size;
	int bytecode_positions, bytecode_start;
	int scope_first_variable;
	int deopt_literals, deopt_inlining; /* indices */
	int baseline_kind;
	int stub_frame, wasm_frame, regexp_frame;
	int bytecode_register, bytecode_offset_register;
	int byte_array_type, trusted_byte_array_type, bytecode_type, code_type, instructions_type;
	int function_type, shared_type, shared_wrapper_type, scope_type, script_type, debug_info_type;
	int interpreter_data_type;
	bool counts_module_variables_first, marks_breakable_positions, has_bare_maglev_code;

	/* A stripped build may hide this, and the count is then 0. */
	size_t opcode_count;
	uint8_t opcode_sizes[V8_OPERAND_SCALES * V8_OPCODES_MAX];

	/* The built-in functions and the interpreter: one run of machine code in the file. */
	uint64_t builtins, builtins_size;
	uint64_t builtins_bias; /* of their file, in the process */
};

static inline int v8_shared_name_at(const struct v8_layout *layout)
{
	return layout->shared_flags - 32;
}

static inline int v8_shared_script_at(const struct v8_layout *layout)
{
	return layout->shared_flags - 16;
}

static inline int v8_shared_number_at(const struct v8_layout *layout)
{
	return layout->shared_flags + 4;
}

/* Returns -ENOTSUP with a message. */
int v8_layout_read(const struct runtime_file *file, struct v8_layout *ret, struct error *error);
