/* From the address of a Method to its name, its file and its lines. */
#pragma once

#include "ptop/runtimes/hotspot/vm.h"

/* What a frame is called. */
struct vm_scope {
	uint32_t name, file; /* in the VM's strings */
	uint32_t line, start_line;
};

struct vm_line {
	uint16_t bytecode_index, line;
};

struct vm_method {
	uint64_t bytecodes;
	uint32_t bytecode_count; /* 0 for a native method */
	uint32_t name, file;
	uint32_t first_line, line_count; /* in the VM's lines */
	struct vm_tenure tenure;
};

/* NULL for what is not a method. Valid until the next call. */
const struct vm_method *vm_method_find(struct vm *vm, uint64_t address);

/* An index that is outside the method gives no line. */
struct vm_scope vm_method_scope(const struct vm *vm, const struct vm_method *method, uint64_t bytecode_index);
