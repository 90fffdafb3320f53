/* A unit's table in .debug_line. */
#pragma once

#include "ptop/symbols/debug_unit.h"

struct line_path {
	struct form_value name;
	uint64_t folder;
	uint32_t joined; /* interned on first use */
};

struct line_paths {
	struct line_path *items;
	size_t count, capacity;
};

/* Starts zeroed, and can be opened again and again. */
struct line_table {
	const struct unit *unit;
	struct line_paths folders, files;
	struct reader program;
	const uint8_t *operand_counts;
	uint8_t instruction_size, line_range, opcode_base;
	int8_t line_base;
};

/* A table that is absent or damaged is left empty. */
void line_table_open(struct line_table *table, const struct unit *unit);
void line_table_free(struct line_table *table);

/* The interned path of that file, or 0. */
uint32_t line_table_file(struct line_table *table, uint64_t index);

/* Sets `source` for the unit's sites, of which there are `site_count`. */
void line_table_symbolize(struct line_table *table, size_t site_count);
