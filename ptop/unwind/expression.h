/* DWARF expressions, as call frame information uses them: in the PLT, signal frames and hand-written code. */
#pragma once

#include <elfutils/libdw.h>

#include "ptop/unwind/arch.h"
#include "ptop/unwind/snapshot.h"

struct expression_input {
	const struct snapshot *snapshot;
	const struct registers *registers;
	uint64_t cfa;
};

/* Yields what is left on top. Returns false for an unknown operation or for memory that was not copied. */
bool expression_evaluate(const Dwarf_Op *operations, size_t count, const struct expression_input *input,
			 uint64_t *ret);
