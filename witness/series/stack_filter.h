/* Which of a partition's stacks a query's call site and function keep. */
#pragma once

#include "witness/series/query.h"
#include "witness/series/symbols.h"

/* Gives a flag for each stack. Free them. */
int stack_filter_apply(const struct symbols *symbols, const struct series_query *query, bool **ret);
