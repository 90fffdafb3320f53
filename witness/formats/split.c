#include "witness/formats/split.h"

#include <fnmatch.h>

/* A type that is not listed is an axis of its own name. */
static const struct {
	const char *type_pattern, *axis;
} known_types[] = {
	{ "cpu", "cpu" },	 { "cpu[-_]*", "cpu" },	    { "off[-_]cpu", "offcpu" },
	{ "wall*", "wall" },	 { "delay", "lock" },	    { "contentions", "lock" },
	{ "lock[-_]*", "lock" }, { "alloc[-_]*", "alloc" }, { "inuse[-_]*", "inuse" },
	{ "objects", "inuse" },	 { "space", "inuse" },	    { "calls", "syscall" },
	{ "errors", "syscall" }, { "latency", "syscall" },  { "operations", "io" },
	{ "bytes", "io" },	 { "faults", "fault" },	    { "events", "event" },
};

static const char *known_axis(const char *type)
{
	for (size_t i = 0; i < ARRAY_SIZE(known_types); i++)
		if (fnmatch(known_types[i].type_pattern, type, 0) == 0)
			return known_types[i].axis;
	return NULL;
}

static const char *type_name(const struct profile *profile, size_t type)
{
	return profile_string(profile, profile->types[type].name);
}

/* These say how a thing was counted, and not what it was. */
static bool is_generic(const char *type)
{
	return equals(type, "samples") || equals(type, "sample") || equals(type, "time") || !*type;
}

static const char *axis_of(const struct profile *profile, size_t type)
{
	const char *name = type_name(profile, type);

	if (!is_generic(name))
		return known_axis(name) ?: name;
	for (size_t other = 0; other < profile->type_count; other++)
		if (!is_generic(type_name(profile, other)))
			return axis_of(profile, other);
	return known_axis(profile_string(profile, profile->period_type.name)) ?: "cpu";
}

/* Some profilers list every type that they know, and leave those that were off at zero. */
static size_t type_to_show(const struct profile *profile)
{
	if (profile->magnitudes[profile->default_type])
		return profile->default_type;
	for (size_t type = 0; type < profile->type_count; type++)
		if (profile->magnitudes[type])
			return type;
	return profile->default_type;
}

size_t split_by_axis(const struct profile *profile, struct split_axis axes[PROFILE_TYPES_MAX])
{
	size_t count = 1;

	axes[0] = (struct split_axis){ axis_of(profile, type_to_show(profile)) };
	for (size_t type = 0; type < profile->type_count; type++) {
		const char *name = axis_of(profile, type);
		size_t i = 0;

		while (i < count && !equals(axes[i].name, name))
			i++;
		if (i == count)
			axes[count++] = (struct split_axis){ name };
		axes[i].types[axes[i].type_count++] = type;
	}
	return count;
}

static int copy_table(struct intern *to, const struct intern *from)
{
	for (size_t id = 0; id < intern_count(from); id++)
		if (intern_add(to, intern_key(from, id), intern_key_size(from, id)) < 0)
			return -ENOMEM;
	return 0;
}

static int copy_sample(struct profile *to, const struct profile *from, size_t id,
		       const struct split_axis *axis)
{
	const struct profile_sample *sample = profile_sample(from, id);
	int64_t values[PROFILE_TYPES_MAX], any = 0;

	for (size_t i = 0; i < axis->type_count; i++) {
		values[i] = profile_values(from, id)[axis->types[i]];
		any |= values[i];
	}
	return any ? profile_add_sample(to, sample->locations, sample->depth, sample->labels, values) : 0;
}

int split_copy(const struct profile *profile, const struct split_axis *axis, struct profile **ret)
{
	auto_profile struct profile *copy = NULL;

	if (profile_new(&copy) < 0 || copy_table(&copy->strings, &profile->strings) < 0 ||
	    copy_table(&copy->mappings, &profile->mappings) < 0 ||
	    copy_table(&copy->functions, &profile->functions) < 0 ||
	    copy_table(&copy->locations, &profile->locations) < 0 ||
	    copy_table(&copy->label_sets, &profile->label_sets) < 0)
		return -ENOMEM;
	copy->type_count = axis->type_count;
	copy->default_type = axis->type_count - 1;
	for (size_t i = 0; i < axis->type_count; i++) {
		copy->types[i] = profile->types[axis->types[i]];
		if (axis->types[i] == profile->default_type)
			copy->default_type = i;
	}
	copy->period_type = profile->period_type;
	copy->period = profile->period;
	copy->time_ns = profile->time_ns;
	copy->duration_ns = profile->duration_ns;
	for (size_t id = 0; id < profile_sample_count(profile); id++)
		if (copy_sample(copy, profile, id, axis) < 0)
			return -ENOMEM;
	*ret = take_pointer(copy);
	return 0;
}
