/* The names of functions in DWARF, which lie at the end of chains of references, often in other units. */
#pragma once

#include "ptop/symbols/debug_unit.h"

#define OTHER_UNIT_COUNT 32

/* Starts zeroed. */
struct debug_names {
	struct intern places; /* of the DIEs named so far, which numbers `functions` */
	vec_of(struct source_function) functions;
	struct unit other_units[OTHER_UNIT_COUNT];
	size_t opened_count;
};

/* For a function's body in `unit`. Its names are 0 if they cannot be found. */
struct source_function debug_names_of(struct debug_names *names, struct unit *unit, uint64_t offset,
				      const struct die *die);

void debug_names_free(struct debug_names *names);
