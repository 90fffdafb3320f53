/* The stretches of code that a DIE covers. */
#pragma once

#include "ptop/symbols/debug_unit.h"

struct code_ranges {
	const struct unit *unit;
	struct reader list;
	uint64_t base;
	bool is_base_discarded, is_single;
	uint64_t low, high; /* of the current range */
};

struct code_ranges code_ranges_of(const struct unit *unit, const struct die *die);

/* Moves to the next range that the linker kept. */
bool code_ranges_next(struct code_ranges *ranges);
