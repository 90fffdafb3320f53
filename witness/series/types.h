/* Profile types, under Pyroscope's ids: NAME:SAMPLE_TYPE:UNIT:PERIOD_TYPE:PERIOD_UNIT. */
#pragma once

#include "common/profile.h"

#define TYPE_PART_MAX 63

enum type_part {
	TYPE_NAME,
	TYPE_SAMPLE,
	TYPE_UNIT,
	TYPE_PERIOD,
	TYPE_PERIOD_UNIT,
	TYPE_PART_COUNT,
};

struct series_type {
	char parts[TYPE_PART_COUNT][TYPE_PART_MAX + 1];
	char id[TYPE_PART_COUNT * (TYPE_PART_MAX + 1)];
};

/* Reads up to the end of the line, and ignores a sixth part. */
int series_type_parse(const char *id, struct series_type *ret, struct error *error);

/* The type of one of a profile's columns, when it is uploaded under `name`. */
int series_type_of(const char *name, const struct profile *profile, size_t column, struct series_type *ret,
		   struct error *error);

/* Reads ids, one a line, and returns how many there are. */
int series_types_parse(const char *ids, struct series_type ret[PROFILE_TYPES_MAX], struct error *error);

/* "cpu", "wall", "memory", "allocations", "locks", "goroutines" or "other". */
const char *series_type_group(const struct series_type *type);

/* Whether an upload tells how much there is, as live memory does, and not how much happened. */
bool series_type_is_level(const struct series_type *type);
