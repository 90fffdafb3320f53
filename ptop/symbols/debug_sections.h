/* The DWARF sections of one file. Each is unpacked when it is first needed. */
#pragma once

#include "ptop/symbols/elf_file.h"
#include "ptop/symbols/encoding.h"
#include "ptop/symbols/lookup.h"

enum debug_section {
	DEBUG_INFO,
	DEBUG_ABBREV,
	DEBUG_ARANGES,
	DEBUG_LINE,
	DEBUG_STR,
	DEBUG_LINE_STR,
	DEBUG_STR_OFFSETS,
	DEBUG_ADDR,
	DEBUG_RANGES,
	DEBUG_RNGLISTS,
	DEBUG_SECTION_COUNT
};

/* The caller sets the first members and zeroes the rest. */
struct debug_sections {
	struct elf_file *file;
	struct lookup *lookup;
	size_t unpack_limit; /* for all sections together */
	/* Code that the linker discarded is described as lying at or near 0, which is below this. */
	uint64_t code_start;
	struct debug_sections *alt; /* or NULL */

	struct reader bytes[DEBUG_SECTION_COUNT];
	struct buffer unpacked[DEBUG_SECTION_COUNT];
	bool is_loaded[DEBUG_SECTION_COUNT];
	size_t unpacked_size, touched_size;
	vec_of(uint64_t) unit_ends;
};

bool debug_sections_exist(const struct elf_file *file);
void debug_sections_free(struct debug_sections *sections);

/* From `offset` to the section's end. It has failed if the section is absent, damaged or refused. */
struct reader debug_sections_at(struct debug_sections *sections, enum debug_section section, uint64_t offset);

/* The string there, or "". */
const char *debug_sections_string(struct debug_sections *sections, enum debug_section section,
				  uint64_t offset);

/* Finds the unit of .debug_info that holds `offset`. */
bool debug_sections_find_unit(struct debug_sections *sections, uint64_t offset, uint64_t *ret_start,
			      uint64_t *ret_end);

/* Notes that about `size` bytes in one place were read, and gives mapped pages back now and then. */
void debug_sections_touch(struct debug_sections *sections, size_t size);
/* The same when only the start of `size` bytes was read, which the kernel may map in full. */
void debug_sections_touch_start(struct debug_sections *sections, size_t size);

void debug_sections_warn_damaged(struct debug_sections *sections);
