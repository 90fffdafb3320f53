#include "witness/hub/profiles/naming.h"

#include <ctype.h>
#include <fnmatch.h>

#define NS "nanoseconds"
#define MEMORY(type, unit)                         \
	{                                          \
		"memory", NULL, type, unit, "", "" \
	}

static const struct {
	const char *pattern, *name;
} pprof_names[] = {
	{ "*cpu*", "process_cpu" }, { "*alloc[-_]*", "memory" },      { "*inuse[-_]*", "memory" },
	{ "space", "memory" },	    { "objects", "memory" },	      { "*mutex_*", "mutex" },
	{ "*block_*", "block" },    { "*goroutines*", "goroutines" },
};

static const struct {
	const char *type, *shown;
} default_display_names[] = {
	{ "samples", "cpu" },
	{ "goroutine", "goroutines" },
	{ "contentions", "mutex_count" },
	{ "delay", "mutex_duration" },
};

static const struct {
	const char *suffix;
	struct naming naming;
} text_names[] = {
	{ "cpu", { "process_cpu", "samples", "cpu", NS, "cpu", NS } },
	{ "itimer", { "process_cpu", "samples", "cpu", NS, "cpu", NS } },
	{ "wall", { "wall", "samples", "wall", NS, "cpu", NS } },
	{ "inuse_objects", MEMORY("inuse_objects", "count") },
	{ "inuse_space", MEMORY("inuse_space", "bytes") },
	{ "alloc_objects", MEMORY("alloc_objects", "count") },
	{ "alloc_space", MEMORY("alloc_space", "bytes") },
	{ "alloc_in_new_tlab_objects", MEMORY("alloc_in_new_tlab_objects", "count") },
	{ "alloc_in_new_tlab_bytes", MEMORY("alloc_in_new_tlab_bytes", "bytes") },
	{ "alloc_outside_tlab_objects", MEMORY("alloc_outside_tlab_objects", "count") },
	{ "alloc_outside_tlab_bytes", MEMORY("alloc_outside_tlab_bytes", "bytes") },
	{ "live", MEMORY("live", "count") },
	{ "mutex_count", { "mutex", NULL, "contentions", "count", "", "" } },
	{ "mutex_duration", { "mutex", NULL, "delay", NS, "", "" } },
	{ "block_count", { "block", NULL, "contentions", "count", "", "" } },
	{ "block_duration", { "block", NULL, "delay", NS, "", "" } },
	{ "lock_count", { "block", NULL, "contentions", "count", "", "" } },
	{ "lock_duration", { "block", NULL, "delay", NS, "", "" } },
	{ "goroutines", { "goroutine", NULL, "goroutines", "count", "", "" } },
	{ "exceptions", { "exceptions", NULL, "samples", "count", "", "" } },
};

const struct naming naming_of_jfr[JFR_SERIES_COUNT] = {
	[JFR_CPU] = { "process_cpu", "samples", "cpu", NS, "cpu", NS },
	[JFR_WALL] = { "wall", "samples", "wall", NS, "wall", NS },
	[JFR_LOCK] = { "mutex", "contentions", "delay", NS, "mutex", "count" },
	[JFR_PARK] = { "block", "contentions", "delay", NS, "block", "count" },
	[JFR_ALLOC_EVERY_TLAB] = { "memory", "alloc_in_new_tlab_objects", "alloc_in_new_tlab_bytes", "bytes",
				   "space", "bytes" },
	[JFR_ALLOC_OUTSIDE_TLAB] = { "memory", "alloc_outside_tlab_objects", "alloc_outside_tlab_bytes",
				     "bytes", "space", "bytes" },
	[JFR_ALLOC_THROTTLED] = { "memory", "alloc_sample_objects", "alloc_sample_bytes", "bytes", "space",
				  "bytes" },
	[JFR_INUSE] = { "memory", "live", "live_bytes", "bytes", "objects", "count" },
	[JFR_MALLOC] = { "memory", "malloc_objects", "malloc_bytes", "bytes", "space", "bytes" },
};

char *naming_split(char *name, struct error *error)
{
	char *brace = strchrnul(name, '{'), *end = brace + strlen(brace);

	while (end > brace && isspace((unsigned char)end[-1]))
		end--;
	if (*brace && end[-1] != '}') {
		error_format(error,
			     "the name must be like app or app{key=value,other=value}, but it lacks the }");
		return NULL;
	}
	if (!*brace)
		return brace;
	*brace = end[-1] = '\0';
	return brace + 1;
}

static const char *display_name(const char *type, const json_t *config)
{
	const char *given = json_string_value(json_object_get(json_object_get(config, type), "display-name"));

	for (size_t i = 0; !config && i < ARRAY_SIZE(default_display_names); i++)
		if (equals(type, default_display_names[i].type))
			return default_display_names[i].shown;
	return given && *given ? given : type;
}

const char *naming_of_pprof(const struct profile *profile, const json_t *config)
{
	const char *shown = "";

	if (profile_find_type(profile, "wall") >= 0)
		return "wall";
	/* Pyroscope would take this for CPU time. */
	if (profile_find_type(profile, "off_cpu") >= 0)
		return "off_cpu";
	for (size_t type = 0; type < profile->type_count; type++) {
		shown = display_name(profile_string(profile, profile->types[type].name), config);
		for (size_t i = 0; i < ARRAY_SIZE(pprof_names); i++)
			if (fnmatch(pprof_names[i].pattern, shown, 0) == 0)
				return pprof_names[i].name;
	}
	return shown;
}

const struct naming *naming_of_text(char *app)
{
	char *dot = strrchr(app, '.');

	for (size_t i = 0; dot && dot > app && i < ARRAY_SIZE(text_names); i++) {
		if (equals(dot + 1, text_names[i].suffix)) {
			*dot = '\0';
			return &text_names[i].naming;
		}
	}
	return NULL;
}

static int name_type(struct profile *profile, struct profile_type *type, const char *name, const char *unit)
{
	int name_id = profile_add_string(profile, name), unit_id = profile_add_string(profile, unit);

	*type = (struct profile_type){ name_id, unit_id };
	return name_id < 0 || unit_id < 0 ? -ENOMEM : 0;
}

int naming_apply(const struct naming *naming, struct profile *profile)
{
	struct profile_type *types = profile->types;

	if (naming->count_type && name_type(profile, types++, naming->count_type, "count") < 0)
		return -ENOMEM;
	return name_type(profile, types, naming->type, naming->unit)
		       ?: name_type(profile, &profile->period_type, naming->period_type, naming->period_unit);
}

int naming_apply_to_text(const struct naming *naming, int64_t period_ns, struct profile *profile)
{
	size_t count = profile->values.count;

	if (!naming->count_type)
		return naming_apply(naming, profile);
	if (__builtin_mul_overflow(profile->magnitudes[0], period_ns, &profile->magnitudes[1]))
		return -EOVERFLOW;
	if (vec_reserve(&profile->values, count) < 0)
		return -ENOMEM;
	for (size_t i = count; i-- > 0;) {
		profile->values.items[2 * i + 1] = profile->values.items[i] * period_ns;
		profile->values.items[2 * i] = profile->values.items[i];
	}
	profile->values.count = 2 * count;
	profile->type_count = 2;
	profile->period = period_ns;
	return naming_apply(naming, profile);
}
