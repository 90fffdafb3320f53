#include "witness/formats/jfr.h"

#include "witness/formats/jfr_stacks.h"

/* What async-profiler means by an interval of 0. */
#define DEFAULT_CPU_INTERVAL_NS (10 * NS_PER_MS)
#define DEFAULT_WALL_INTERVAL_NS (50 * NS_PER_MS)
#define EXECUTION_SAMPLE "jdk.ExecutionSample"

static const struct {
	const char *axis, *count_type, *amount_type, *amount_unit;
} series_names[JFR_SERIES_COUNT] = {
	[JFR_CPU] = { "cpu", "samples", "cpu", "nanoseconds" },
	[JFR_WALL] = { "wall", "samples", "wall", "nanoseconds" },
	[JFR_LOCK] = { "lock", "contentions", "delay", "nanoseconds" },
	[JFR_PARK] = { "park", "parks", "parked", "nanoseconds" },
	[JFR_ALLOC_EVERY_TLAB] = { "alloc", "alloc_samples", "alloc_space", "bytes" },
	[JFR_ALLOC_OUTSIDE_TLAB] = { "alloc", "alloc_samples", "alloc_space", "bytes" },
	[JFR_ALLOC_THROTTLED] = { "alloc", "alloc_samples", "alloc_space", "bytes" },
	[JFR_INUSE] = { "inuse", "inuse_samples", "inuse_sampled_space", "bytes" },
	[JFR_MALLOC] = { "malloc", "malloc_samples", "malloc_space", "bytes" },
};

static const struct event_kind {
	const char *name;
	enum jfr_series series;
	enum jfr_name amount;
} event_kinds[] = {
	{ EXECUTION_SAMPLE, JFR_CPU },
	{ "profiler.WallClockSample", JFR_WALL },
	{ "profiler.WallClockSleeping", JFR_WALL },
	{ "jdk.JavaMonitorEnter", JFR_LOCK, JFR_DURATION },
	{ "jdk.ThreadPark", JFR_PARK, JFR_DURATION },
	{ "jdk.ObjectAllocationInNewTLAB", JFR_ALLOC_EVERY_TLAB, JFR_TLAB_SIZE },
	{ "jdk.ObjectAllocationOutsideTLAB", JFR_ALLOC_OUTSIDE_TLAB, JFR_ALLOCATION_SIZE },
	{ "jdk.ObjectAllocationSample", JFR_ALLOC_THROTTLED, JFR_WEIGHT },
	{ "profiler.LiveObject", JFR_INUSE, JFR_ALLOCATION_SIZE },
	{ "profiler.Malloc", JFR_MALLOC, JFR_SIZE },
};

/* Later chunks need not repeat these. */
struct settings {
	bool by_async_profiler;
	bool wall_mode;	    /* execution samples are taken by the clock on the wall */
	bool counts_events; /* they are taken by a counter that is not a clock */
	int64_t interval_ns, wall_interval_ns;
};

struct recording {
	struct jfr_options options;
	struct settings settings;
	struct profile *profiles[JFR_SERIES_COUNT];
	struct jfr_stacks stacks[JFR_SERIES_COUNT];
	json_int_t event_counts[ARRAY_SIZE(event_kinds)];
	uint64_t start_ns, duration_ns;
	struct buffer name, value;
};

bool jfr_has_magic(const void *bytes, size_t size)
{
	return size >= sizeof(JFR_MAGIC) && memcmp(bytes, JFR_MAGIC, sizeof(JFR_MAGIC)) == 0;
}

/* As in "20 ms"; a bare number is nanoseconds. 0 for anything else. */
static int64_t parse_timespan(const char *text)
{
	static const char *const suffixes[] = { "ns", "us", "ms", "s" };
	char *suffix;
	int64_t number = strtoll(text, &suffix, 10), scale = 1;

	suffix += strspn(suffix, " ");
	for (size_t i = 0; i < ARRAY_SIZE(suffixes) && number > 0 && number <= UINT32_MAX; i++, scale *= 1000)
		if (!*suffix || equals(suffix, suffixes[i]))
			return number * scale;
	return 0;
}

static bool is_cpu_clock(const char *event)
{
	return equals(event, "cpu") || equals(event, "itimer") || equals(event, "ctimer") ||
	       ends_with(event, "-clock");
}

static void read_setting(struct recording *recording, struct jfr_chunk *chunk, const struct jfr_object *event)
{
	struct settings *settings = &recording->settings;
	const char *name = jfr_text(chunk, event->values[JFR_NAME], &recording->name);
	const char *value = jfr_text(chunk, event->values[JFR_VALUE], &recording->value);
	int subject = jfr_find_type(chunk, jfr_number(chunk, event->values[JFR_ID]));

	if (equals(name, "event")) {
		settings->by_async_profiler = true;
		settings->wall_mode = equals(value, "wall");
		settings->counts_events = !settings->wall_mode && !is_cpu_clock(value);
	} else if (equals(name, "wall")) {
		settings->wall_interval_ns = parse_timespan(value);
	} else if ((equals(name, "interval") || equals(name, "period")) && subject >= 0 &&
		   equals(jfr_type_name(chunk, subject), EXECUTION_SAMPLE)) {
		settings->interval_ns = parse_timespan(value);
	}
}

static void read_settings(struct recording *recording, struct jfr_chunk *chunk)
{
	struct reader events = jfr_events(chunk);
	struct jfr_object fields;

	for (struct jfr_event event; jfr_next_event(chunk, &events, &event);) {
		int type = jfr_find_type(chunk, event.type_id);

		if (type < 0 || !equals(jfr_type_name(chunk, type), "jdk.ActiveSetting"))
			continue;
		jfr_read_object(chunk, &event.body, type, &fields);
		read_setting(recording, chunk, &fields);
	}
}

/* The time that one sample stands for, or 0 when that is not known. */
static int64_t interval_ns(const struct recording *recording, enum jfr_series series)
{
	const struct settings *settings = &recording->settings;
	int64_t given_ns = recording->options.interval_ns ?: settings->interval_ns;

	if (series == JFR_WALL || (series == JFR_CPU && settings->wall_mode))
		return settings->wall_interval_ns ?:
			       (settings->wall_mode ? given_ns : 0) ?: (int64_t)DEFAULT_WALL_INTERVAL_NS;
	if (series != JFR_CPU || settings->counts_events)
		return 0;
	return given_ns
		       ?: settings->by_async_profiler ? (int64_t)DEFAULT_CPU_INTERVAL_NS
						      : recording->options.fallback_interval_ns;
}

static int start_series(struct recording *recording, enum jfr_series series)
{
	auto_profile struct profile *profile = NULL;
	int64_t period = interval_ns(recording, series);

	if (profile_new(&profile) < 0 ||
	    profile_add_type(profile, series_names[series].count_type, "count") < 0)
		return -ENOMEM;
	if ((series != JFR_CPU || period) &&
	    profile_add_type(profile, series_names[series].amount_type, series_names[series].amount_unit) < 0)
		return -ENOMEM;
	if (period) {
		/* Samples are what was measured; time is derived from the settings. */
		profile->period = period;
		profile->period_type = profile->types[profile->default_type];
		profile->default_type = 0;
	}
	recording->profiles[series] = take_pointer(profile);
	return 0;
}

static int add_to_series(struct recording *recording, struct jfr_chunk *chunk, enum jfr_series series,
			 const struct event_kind *kind, const struct jfr_object *event)
{
	/* One event may stand for several samples of a thread that did not move. */
	uint32_t count = jfr_number(chunk, event->values[JFR_SAMPLES]) ?: jfr_number(chunk, event->values[JFR_SAMPLES_COUNT]) ?: 1;
	__int128 amount = MAX((int64_t)jfr_number(chunk, event->values[kind->amount]), 0);

	if (!recording->profiles[series] && start_series(recording, series) < 0)
		return -ENOMEM;
	if (kind->amount == JFR_DURATION)
		amount = amount * NS_PER_SEC / chunk->ticks_per_sec;
	else if (kind->amount == JFR_OTHER)
		amount = (__int128)count * interval_ns(recording, series);
	if (amount > INT64_MAX)
		return -EOVERFLOW;

	struct profile *profile = recording->profiles[series];
	int sample = jfr_stacks_find_sample(&recording->stacks[series], chunk, event->values[JFR_STACK_TRACE],
					    profile);

	if (sample >= 0 && recording->options.labels)
		sample = jfr_labels_apply(recording->options.labels, chunk, event, profile, sample);
	return sample < 0 ? sample : profile_add_values(profile, sample, (const int64_t[]){ count, amount });
}

static int add_event(struct recording *recording, struct jfr_chunk *chunk, const struct event_kind *kind,
		     const struct jfr_object *event)
{
	recording->event_counts[kind - event_kinds]++;
	if (kind->series == JFR_ALLOC_OUTSIDE_TLAB && !recording->options.outside_tlab_apart)
		return add_to_series(recording, chunk, JFR_ALLOC_EVERY_TLAB, kind, event);
	if (kind->series != JFR_CPU)
		return add_to_series(recording, chunk, kind->series, kind, event);

	bool asleep = equals(jfr_text(chunk, event->values[JFR_STATE], &recording->name), "STATE_SLEEPING");
	int result = asleep ? 0 : add_to_series(recording, chunk, JFR_CPU, kind, event);

	if (result == 0 && (asleep || recording->settings.wall_mode))
		result = add_to_series(recording, chunk, JFR_WALL, kind, event);
	return result;
}

static const struct event_kind *kind_named(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(event_kinds); i++)
		if (equals(name, event_kinds[i].name))
			return &event_kinds[i];
	return NULL;
}

static int read_events(struct recording *recording, struct jfr_chunk *chunk)
{
	struct reader events = jfr_events(chunk);
	struct jfr_object fields;
	int result = 0;

	for (struct jfr_event event; result == 0 && jfr_next_event(chunk, &events, &event);) {
		int type = jfr_find_type(chunk, event.type_id);
		const struct event_kind *kind = type < 0 ? NULL : kind_named(jfr_type_name(chunk, type));

		if (!kind)
			continue;
		jfr_read_object(chunk, &event.body, type, &fields);
		result = add_event(recording, chunk, kind, &fields);
	}
	return result;
}

static int read_chunk(struct recording *recording, struct reader *file, size_t number, struct error *error)
{
	auto_release(jfr_chunk_free) struct jfr_chunk chunk = {};
	int result = 0;

	jfr_chunk_open(&chunk, file);
	if (!chunk.fault) {
		read_settings(recording, &chunk);
		result = read_events(recording, &chunk);
	}
	for (size_t series = 0; series < JFR_SERIES_COUNT; series++)
		jfr_stacks_free(&recording->stacks[series]);
	recording->start_ns = recording->start_ns ?: chunk.start_ns;
	recording->duration_ns += chunk.duration_ns;
	if (chunk.fault)
		return error_set(error, -EBADMSG, "JFR chunk %zu: %s", number, chunk.fault);
	return result < 0 ? profile_explain(result, error) : 0;
}

static int add_axes(struct recording *recording, struct capture *capture, struct error *error)
{
	for (size_t series = 0; series < JFR_SERIES_COUNT; series++) {
		/* Both kinds of allocation event describe the same bytes, so the finer one stands alone. */
		if (!recording->profiles[series] || capture_find_axis(capture, series_names[series].axis))
			continue;

		struct profile *profile = take_pointer(recording->profiles[series]);

		if (capture_add_profile(capture, series_names[series].axis, profile) < 0)
			return profile_explain(-ENOMEM, error);
	}
	if (capture->axes.count == 0)
		return error_set(error, -ENODATA,
				 "the recording holds no CPU, wall, lock or allocation events");
	return 0;
}

static int add_event_counts(const struct recording *recording, json_t *meta, struct error *error)
{
	auto_json json_t *counts = json_object();

	for (size_t i = 0; i < ARRAY_SIZE(event_kinds); i++)
		if (recording->event_counts[i] &&
		    json_object_set_new(counts, event_kinds[i].name,
					json_integer(recording->event_counts[i])) < 0)
			return profile_explain(-ENOMEM, error);
	return json_object_set(meta, "events", counts) < 0 ? profile_explain(-ENOMEM, error) : 0;
}

static void recording_free(struct recording *recording)
{
	for (size_t series = 0; series < JFR_SERIES_COUNT; series++)
		profile_free(recording->profiles[series]);
	vec_free(&recording->name);
	vec_free(&recording->value);
}

static int read_recording(struct recording *recording, struct reader file, struct error *error)
{
	int result = 0;

	for (size_t number = 1; result == 0 && reader_left(&file); number++)
		result = read_chunk(recording, &file, number, error);
	for (size_t series = 0; series < JFR_SERIES_COUNT; series++) {
		if (!recording->profiles[series])
			continue;
		recording->profiles[series]->time_ns = MAX((int64_t)recording->start_ns, 0);
		recording->profiles[series]->duration_ns = MAX((int64_t)recording->duration_ns, 0);
	}
	return result;
}

int jfr_decode(const void *bytes, size_t size, struct capture *capture, struct error *error)
{
	auto_release(recording_free) struct recording recording = {};
	int result = read_recording(&recording, reader_over(bytes, size), error);

	return result ?: add_axes(&recording, capture, error) ?: add_event_counts(&recording, capture->meta, error);
}

int jfr_decode_series(const void *bytes, size_t size, const struct jfr_options *options,
		      struct profile *ret[JFR_SERIES_COUNT], struct error *error)
{
	auto_release(recording_free) struct recording recording = { *options };
	int result = read_recording(&recording, reader_over(bytes, size), error);

	for (size_t series = 0; result == 0 && series < JFR_SERIES_COUNT; series++)
		ret[series] = take_pointer(recording.profiles[series]);
	return result;
}
