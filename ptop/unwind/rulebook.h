/* Where one module's rules come from: Go's table, call frame information, or the code itself. */
#pragma once

#include "ptop/symbols/module.h"
#include "ptop/unwind/rule.h"

struct rulebook {
	struct module *module;
	Dwarf_CFI *cfi;
	const uint8_t *image;
	size_t size, lookups;
};

/* The module must outlive the book, and the book its rules. */
struct rulebook rulebook_open(struct module *module);
void rulebook_close(struct rulebook *book);

/* For a return address, give the offset of the byte before it, which is inside the call. */
struct rule rulebook_find(struct rulebook *book, uint64_t file_offset, bool is_call);
