/* Where each release of CPython keeps things. The tests compare these with its headers. */
#pragma once

#include "common/base.h"

#define PYTHON_LACKS (-1)

struct python_layout {
	int minor;
	bool is_free_threaded;
	int object_size; /* of the header that every object has, which ends in its type */
	/* Since 3.13 these two move in patch releases, and this is where _PyRuntime says what they are. */
	int runtime_interpreter, interpreter_threads;
	int thread_next, thread_id, thread_frame;
	int cframe_frame, cframe_previous; /* 3.11 and 3.12 have one between the thread and its frame */
	int frame_previous, frame_code, frame_instruction;
	int frame_entry;	 /* a byte: a flag in 3.11, and then the frame's owner */
	int frame_bytecode_copy; /* the index of the copy that this thread runs */
	int code_size;		 /* where the bytecode starts, since 3.11 */
	int code_first_line, code_file, code_name, code_lines, code_bytecode_copies;
	int ascii_size, compact_size; /* the two headers that a string can have */
};

/* NULL for a release that is not supported. */
const struct python_layout *python_layout_find(int minor, bool is_free_threaded);

/* From the list of interpreters. */
#define PYTHON_MAIN_INTERPRETER_AT 8
/* These follow from the header's size in every release. */
#define PYTHON_TYPE_AT(layout) ((layout)->object_size - 8)
#define PYTHON_LENGTH_AT(layout) ((layout)->object_size)
#define PYTHON_STRING_STATE_AT(layout) ((layout)->object_size + 16)
#define PYTHON_BYTES_AT(layout) ((layout)->object_size + 16)
#define PYTHON_BASIC_SIZE_AT(layout) ((layout)->object_size + 16)
/* A frame with this owner or a later one lies on the C stack, and marks where the interpreter was entered. */
#define PYTHON_FIRST_ENTRY_OWNER 3
