/* What makes a comparison less sound than it looks. Each is said in a note, and allowed for in the search. */
#pragma once

#include "witness/diff/verdict.h"

enum load caveats_check_load(struct verdict *verdict, const struct measure *measure,
			     const struct table *table);

/* Returns the change in the share of broken stacks, or 0 if it is slight. */
double caveats_check_stacks(struct verdict *verdict, const struct measure *measure,
			    const struct table *table);
