/* Numbers as people read them. */
#pragma once

#include "witness/formats/batches.h"

/* Returned by value, so that one printf() can show several. */
struct quantity {
	char text[96];
};

/* Whether quantity_of() writes this pprof unit after a number. */
bool quantity_has_symbol(const char *unit);

/* Such as "1.50 s" or "42". */
struct quantity quantity_of(int64_t value, const char *unit);

/* The same for what need not be whole, such as "0.25". */
struct quantity quantity_of_real(double value, const char *unit);

/* Such as " (1.00 s to 2.50 s)". Empty where the interval is narrow enough to take `value` as it stands. */
struct quantity quantity_doubt(int64_t value, const struct batches *batches, const char *unit);

/* The whole numbers around an interval. */
void quantity_bounds(const struct batches *batches, int64_t ret[2]);
