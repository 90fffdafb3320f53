#include "witness/formats/quantity.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#define NARROW_SHARE 0.1
#define BOUND_MAX 0x1.fffffffffffffp62

/* Units of one kind follow each other, smallest first. */
static const struct unit {
	const char *name, *symbol;
	double in_next; /* how many make the next unit, or 0 */
} units[] = {
	{ "nanoseconds", "ns", 1000 }, { "microseconds", "us", 1000 }, { "milliseconds", "ms", 1000 },
	{ "seconds", "s", 0 },	       { "bytes", "B", 1024 },	       { "kilobytes", "KiB", 1024 },
	{ "megabytes", "MiB", 1024 },  { "gigabytes", "GiB", 1024 },   { "terabytes", "TiB", 0 },
};

static const struct unit *find_unit(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(units); i++)
		if (equals(name, units[i].name))
			return &units[i];
	return NULL;
}

bool quantity_has_symbol(const char *unit)
{
	return find_unit(unit);
}

struct quantity quantity_of(int64_t value, const char *unit_name)
{
	const struct unit *given = find_unit(unit_name), *unit = given;
	struct quantity quantity;
	double scaled = value;

	if (!given || value == 0) {
		snprintf(quantity.text, sizeof(quantity.text), "%" PRId64, value);
		return quantity;
	}
	for (; unit->in_next != 0 && fabs(scaled) >= unit->in_next; unit++)
		scaled /= unit->in_next;
	snprintf(quantity.text, sizeof(quantity.text), "%.*f %s", unit == given ? 0 : 2, scaled,
		 unit->symbol);
	return quantity;
}

struct quantity quantity_of_real(double value, const char *unit_name)
{
	const struct unit *unit = find_unit(unit_name);
	struct quantity quantity;

	if (value == 0 || fabs(value) >= 10)
		return quantity_of(MAX(MIN(round(value), BOUND_MAX), -BOUND_MAX), unit_name);
	snprintf(quantity.text, sizeof(quantity.text), "%.2g%s%s", value, unit ? " " : "",
		 unit ? unit->symbol : "");
	return quantity;
}

void quantity_bounds(const struct batches *batches, int64_t ret[2])
{
	struct interval interval = batches_interval(batches);

	ret[0] = MIN(floor(interval.low), BOUND_MAX);
	ret[1] = MIN(ceil(interval.high), BOUND_MAX);
}

struct quantity quantity_doubt(int64_t value, const struct batches *batches, const char *unit)
{
	struct quantity doubt = {};
	int64_t bounds[2];

	if (batches_total(batches) <= 0 || batches_interval(batches).high <= value * (1 + NARROW_SHARE))
		return doubt;
	quantity_bounds(batches, bounds);
	snprintf(doubt.text, sizeof(doubt.text), " (%.40s to %.40s)", quantity_of(bounds[0], unit).text,
		 quantity_of(bounds[1], unit).text);
	return doubt;
}
