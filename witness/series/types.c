#include "witness/series/types.h"

#include <fnmatch.h>
#include <stdio.h>

/* The first that fits NAME:SAMPLE_TYPE decides. */
static const struct {
	const char *pattern, *group;
} groups[] = {
	{ "*:inuse*", "memory" },
	{ "*:alloc*", "allocations" },
	{ "*:malloc*", "allocations" },
	{ "memory:*", "memory" },
	{ "*:lock_*", "locks" },
	{ "*:contentions", "locks" },
	{ "*:delay", "locks" },
	{ "mutex:*", "locks" },
	{ "block:*", "locks" },
	{ "lock:*", "locks" },
	{ "goroutine*", "goroutines" },
	{ "*:goroutine*", "goroutines" },
	{ "*:exception*", "other" },
	{ "wall*", "wall" },
	{ "*:wall*", "wall" },
	{ "off_cpu:*", "wall" },
	{ "fgprof:*", "wall" },
	{ "process_cpu:*", "cpu" },
	{ "cpu:*", "cpu" },
	{ "*:cpu*", "cpu" },
};

static void join(struct series_type *type)
{
	char *at = type->id;

	for (size_t i = 0; i < TYPE_PART_COUNT; i++) {
		at = stpcpy(at, type->parts[i]);
		*at++ = i + 1 < TYPE_PART_COUNT ? ':' : '\0';
	}
}

int series_type_parse(const char *id, struct series_type *ret, struct error *error)
{
	struct series_type type = {};
	const char *at = id;

	for (size_t i = 0; i < TYPE_PART_COUNT; i++) {
		size_t length = strcspn(at, ":\n");

		if (length > TYPE_PART_MAX || (at[length] != ':' && i + 1 < TYPE_PART_COUNT))
			return error_set(
				error, -EINVAL,
				"'%.200s' is not a profile type such as process_cpu:cpu:nanoseconds:cpu:nanoseconds",
				id);
		memcpy(type.parts[i], at, length);
		at += length + 1;
	}
	join(&type);
	*ret = type;
	return 0;
}

int series_type_of(const char *name, const struct profile *profile, size_t column, struct series_type *ret,
		   struct error *error)
{
	const char *sample = profile_string(profile, profile->types[column].name);
	const char *parts[TYPE_PART_COUNT] = {
		/* Node.js measures CPU time within its wall profile. */
		equals(name, "wall") && equals(sample, "cpu") ? "process_cpu" : name,
		sample,
		profile_string(profile, profile->types[column].unit),
		profile_string(profile, profile->period_type.name),
		profile_string(profile, profile->period_type.unit),
	};
	struct series_type type = {};

	for (size_t i = 0; i < TYPE_PART_COUNT; i++) {
		if (strlen(parts[i]) > TYPE_PART_MAX)
			return error_set(error, -EINVAL,
					 "'%.80s' is over the limit of %d bytes for a part of a profile type",
					 parts[i], TYPE_PART_MAX);
		for (size_t at = 0; parts[i][at]; at++)
			type.parts[i][at] = strchr(":-", parts[i][at]) ? '_' : parts[i][at];
	}
	join(&type);
	*ret = type;
	return 0;
}

int series_types_parse(const char *ids, struct series_type ret[PROFILE_TYPES_MAX], struct error *error)
{
	int count = 0;

	for (const char *at = ids; *at && count < PROFILE_TYPES_MAX; count++) {
		if (series_type_parse(at, &ret[count], error) < 0)
			return -EINVAL;
		at = strchrnul(at, '\n');
		at += *at == '\n';
	}
	return count;
}

const char *series_type_group(const struct series_type *type)
{
	char name[sizeof(type->id)];

	/* Go's fgprof says that it is not CPU time only in its period. */
	if (equals(type->parts[TYPE_PERIOD], "wallclock"))
		return "wall";
	snprintf(name, sizeof(name), "%s:%s", type->parts[TYPE_NAME], type->parts[TYPE_SAMPLE]);
	for (size_t i = 0; i < ARRAY_SIZE(groups); i++)
		if (fnmatch(groups[i].pattern, name, 0) == 0)
			return groups[i].group;
	return "other";
}

bool series_type_is_level(const struct series_type *type)
{
	return equals(series_type_group(type), "memory") || equals(series_type_group(type), "goroutines");
}
