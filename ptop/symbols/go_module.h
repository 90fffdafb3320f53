/*
 * Finds the parts of Go's table through runtime.firstmoduledata. The table's own section is no guide: its
 * name varies, an external linker may merge it away, and its header lacks the bases that its entries use.
 */
#pragma once

#include "ptop/symbols/elf_file.h"

struct go_region {
	uint64_t offset, size; /* in the file */
};

struct go_module {
	struct go_region names, unit_files, file_names, pc_values, functions;
	uint64_t buckets_offset, function_data_offset;
	uint64_t function_count;
	uint64_t text, min_pc, max_pc;
	uint8_t pc_quantum;
	bool has_start_lines; /* since Go 1.20, which also changed the entries for inlined calls */
};

/* Fails as gopclntab_open() does. */
int go_module_find(struct elf_file *file, struct go_module *ret);
