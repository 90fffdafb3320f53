/*
 * The names and stacks of one partition. Each upload adds those that are new, in sections; rows are numbered
 * in order of arrival, and a stack is the number of its leaf in a tree whose root is 0.
 */
#pragma once

#include "common/profile.h"
#include "witness/series/packer.h"

enum symbol_section {
	SECTION_STRINGS,   /* text, NUL */
	SECTION_MAPPINGS,  /* file, build id */
	SECTION_FUNCTIONS, /* name, system name, file, start line */
	SECTION_LOCATIONS, /* mapping + 1, line count, then each function and line, or else an offset */
	SECTION_NODES,	   /* how far back its parent is, location */
	SECTION_COUNT,
};

struct symbol_sections {
	struct packer parts[SECTION_COUNT];
};

void symbol_sections_write(const struct symbol_sections *sections, struct packer *out);
/* Appends what symbol_sections_write() wrote. -EUCLEAN, here and below, means that the bytes are damaged. */
int symbol_sections_read(struct symbol_sections *sections, struct reader in);
void symbol_sections_free(struct symbol_sections *sections);

struct symbol_location {
	uint64_t file_offset;
	uint32_t mapping, first_line, line_count;
};

struct symbol_node {
	uint32_t parent, location;
};

/* Read the sections into a zeroed one, then call symbols_index(). */
struct symbols {
	struct symbol_sections sections;
	vec_of(const char *) strings;
	vec_of(struct profile_mapping) mappings;
	vec_of(struct profile_function) functions;
	vec_of(struct profile_line) lines;
	vec_of(struct symbol_location) locations;
	vec_of(struct symbol_node) nodes;
};

int symbols_index(struct symbols *symbols);

/* Leaves it empty and usable. */
void symbols_free(struct symbols *symbols);

/* A location has one frame for each line, or one if it has none. The outermost is frame 0. */
static inline size_t symbols_frame_count(const struct symbol_location *location)
{
	return MAX(location->line_count, 1);
}

static inline struct profile_line symbols_frame_line(const struct symbols *symbols,
						     const struct symbol_location *location, size_t frame)
{
	return symbols->lines.items[location->first_line + location->line_count - 1 - frame];
}

/* As reports show it. The name may live in `scratch`. */
const char *symbols_frame_name(const struct symbols *symbols, const struct symbol_location *location,
			       size_t frame, char scratch[PROFILE_STRING_MAX + 1]);
