/* What makes a comparison less sound than it looks. Each is said in a note, and allowed for in the search. */
#pragma once

#include "witness/diff/verdict.h"

/* For the CPU, whose use is the best sign of load. */
enum load caveats_check_load(struct verdict *verdict, const struct measure *measure,
			     const struct table *table);

/* For other axes, whose shares would hide that there is much more or less of everything. */
void caveats_check_amount(struct verdict *verdict, const struct measure *measure, const struct table *table);

/* Whether most of each side is in code that the other lacks. */
bool caveats_are_unrelated(const struct table *table);

/* Returns the change in the share of broken stacks, or 0 if it is slight. */
double caveats_check_stacks(struct verdict *verdict, const struct measure *measure,
			    const struct table *table);
