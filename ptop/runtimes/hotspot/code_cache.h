/* From an address to the blob of generated code that holds it. */
#pragma once

#include "ptop/runtimes/hotspot/methods.h"

enum vm_blob_kind {
	VM_BLOB_STUBS,
	VM_BLOB_ROUTINES, /* stubs that C may call too */
	VM_BLOB_INTERPRETER,
	VM_BLOB_COMPILED, /* an nmethod, which may be the wrapper of a native method */
};

struct vm_blob {
	uint64_t start, end, code;
	uint32_t serial; /* no other blob has had it */
	uint32_t frame_bytes, prologue_bytes;
	enum vm_blob_kind kind;
	struct vm_scope scope; /* of the outermost method, or the blob's own name; without a line */
	struct vm_tenure tenure;

	/* For an nmethod. */
	uint64_t method;
	int32_t compile_id, original_pc_at;
	uint64_t deopt_handlers[2];
	uint64_t pc_descs, pc_descs_end, scopes, metadata;
};

bool vm_is_in_code_cache(const struct vm *vm, uint64_t address);

/* Returns false where no blob is known. Its tenure says whether it was there when the sample was taken. */
bool vm_blob_find(struct vm *vm, uint64_t address, struct vm_blob *ret);

/* Whether an nmethod is still there, and so keeps alive the methods that it refers to. */
bool vm_blob_is_alive(struct vm *vm, const struct vm_blob *blob);
