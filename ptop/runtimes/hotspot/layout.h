/* Where one build of the VM keeps what we read. */
#pragma once

#include "ptop/runtimes/runtime.h"

/* Every member that we read lies this near the start of its structure. */
#define VM_STRUCT_BYTES_MAX 512

enum vm_field {
	/* Variables, whose `at` is an address. */
	VM_MAJOR_VERSION,
	VM_CODE_HEAPS,
	VM_CALL_STUB_RETURN,
	VM_PERF_DATA,
	/* Sizes of types, in `at`. */
	VM_SIZEOF_BLOCK,
	VM_SIZEOF_NMETHOD,
	VM_SIZEOF_CONST_METHOD,
	VM_SIZEOF_POOL,
	VM_SIZEOF_PC_DESC,
	/* Members, whose `at` is an offset. */
	VM_ARRAY_LENGTH,
	VM_ARRAY_ITEMS,
	VM_HEAP_MEMORY,
	VM_HEAP_SEGMENT_MAP,
	VM_HEAP_SEGMENT_SHIFT,
	VM_SPACE_START,
	VM_SPACE_END,
	VM_BLOCK_IS_USED,
	VM_BLOB_NAME,
	VM_BLOB_SIZE,
	VM_BLOB_HEADER_SIZE,
	VM_BLOB_FRAME_WORDS,
	VM_BLOB_FRAME_COMPLETE,
	VM_BLOB_CODE,
	VM_NMETHOD_METHOD,
	VM_NMETHOD_COMPILE_ID,
	VM_NMETHOD_ORIGINAL_PC,
	VM_NMETHOD_DEOPT,
	VM_NMETHOD_HANDLE_DEOPT,
	VM_NMETHOD_PC_DESCS,
	VM_NMETHOD_SCOPES,
	VM_PC_DESC_OFFSET,
	VM_PC_DESC_SCOPE,
	VM_METHOD_CONST,
	VM_CONST_POOL,
	VM_CONST_SIZE,
	VM_CONST_FLAGS,
	VM_CONST_CODE_SIZE,
	VM_CONST_NAME,
	VM_POOL_CLASS,
	VM_POOL_LENGTH,
	VM_POOL_FILE,
	VM_CLASS_NAME,
	VM_SYMBOL_LENGTH,
	VM_SYMBOL_TEXT,
	/* Up to 21, an nmethod's tables follow its code. */
	VM_NMETHOD_METADATA,
	VM_NMETHOD_DEPENDENCIES,
	/* In 25, they are allocated apart. */
	VM_BLOB_MUTABLE_DATA,
	VM_BLOB_RELOCATION_SIZE,
	VM_NMETHOD_IMMUTABLE_DATA,
	VM_FIELD_COUNT,
};

/* The addresses of the library's variables, or 0. Only the tables are exported: the rest can be stripped. */
enum vm_variable {
	VM_STRUCT_TABLE,
	VM_STRUCT_STRIDE,
	VM_TYPE_TABLE,
	VM_TYPE_STRIDE,
	VM_TYPE_SIZE_AT,
	VM_SWEEPS,
	VM_MARKING_CYCLES,
	VM_STUB_LIST,
	VM_RETURN_BARRIER,
	VM_CONTINUATION_RETURN,
	VM_VARIABLE_COUNT,
};

struct vm_layout {
	unsigned int version;
	uint64_t variables[VM_VARIABLE_COUNT];
	struct {
		uint64_t at;
		uint8_t width; /* 0 when this build lacks it */
	} fields[VM_FIELD_COUNT];
};

void vm_layout_find_variables(struct vm_layout *layout, const struct runtime_file *file);

/* Fills in the rest. Returns -EAGAIN until the library has been initialised, or -ENOTSUP with a message. */
int vm_layout_read(struct vm_layout *layout, struct runtime_process *process, struct error *error);

static inline uint64_t vm_layout_at(const struct vm_layout *layout, enum vm_field field)
{
	return layout->fields[field].at;
}

/* A member of a structure that has been copied. An int keeps its sign. */
static inline int64_t vm_layout_get(const struct vm_layout *layout, const uint8_t copy[VM_STRUCT_BYTES_MAX],
				    enum vm_field field)
{
	uint64_t value = 0;

	memcpy(&value, copy + layout->fields[field].at, layout->fields[field].width);
	return layout->fields[field].width == sizeof(int32_t) ? (int32_t)value : (int64_t)value;
}

static inline bool vm_layout_has_tables_apart(const struct vm_layout *layout)
{
	return layout->version >= 25;
}
