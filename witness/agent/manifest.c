#include "witness/agent/manifest.h"

#include <fcntl.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <sys/utsname.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "common/text.h"

static const char *const ending_names[ENDED_COUNT] = {
	[ENDED_ON_TIME] = "on_time",
	[ENDED_BY_STOP] = "stopped",
	[ENDED_BY_EXIT] = "exited",
	[ENDED_BY_EXEC] = "exec",
};

static const char *const kind_names[TARGET_KIND_COUNT] = {
	[TARGET_WORKLOAD] = "workload",
	[TARGET_PID] = "pid",
	[TARGET_COMMAND] = "command",
};

static json_t *instance_name(void)
{
	const char *name = getenv("RUNNER_INSTANCE_ID");
	char clean[PROTOCOL_NAME_SIZE];
	struct utsname host;

	uname(&host);
	if (!name || !*name)
		name = host.nodename;
	text_clean(clean, sizeof(clean), name, strlen(name));
	return json_string(clean);
}

static json_t *timestamp(uint64_t unix_ns)
{
	time_t whole = unix_ns / NS_PER_SEC;
	char text[sizeof("2000-01-01T00:00:00Z")];
	struct tm fields;

	strftime(text, sizeof(text), "%FT%TZ", gmtime_r(&whole, &fields));
	return json_string(text);
}

/* The same for every capture of one process, and different for any other process on any host. */
static json_t *process_identity(const struct target_report *target)
{
	auto_buffer struct buffer boot_id = {};
	char process[128];

	if (buffer_read_file(&boot_id, AT_FDCWD, "/proc/sys/kernel/random/boot_id", KIB) < 0)
		return NULL;
	snprintf(process, sizeof(process), "%u %" PRIu64 " %s", target->pid, target->start_ticks,
		 (char *)boot_id.items);
	return json_sprintf("%016" PRIx64, XXH64(process, strlen(process), 0));
}

static json_t *describe_target(uint32_t kind, const struct target_report *target, int exit_status)
{
	return json_pack("{ss sI ss ss sI so* so*}", "kind", kind_names[kind], "pid", (json_int_t)target->pid,
			 "executable", target->executable, "matched_by", target->matched_by, "processes",
			 (json_int_t)target->process_count, "identity", process_identity(target),
			 "exit_status", exit_status < 0 ? NULL : json_integer(exit_status));
}

static json_t *describe_probes(const struct transcript *transcript)
{
	auto_json json_t *missing = json_array();
	json_int_t requested = transcript->probes.count;

	vec_for_each(probe, &transcript->probes)
		if (!probe->ok && json_array_append_new(missing, json_pack("{ss ss}", "name", probe->name,
									   "reason", probe->problem)) < 0)
			return NULL;
	return json_pack("{sI sI sO}", "attached", requested - (json_int_t)json_array_size(missing),
			 "requested", requested, "missing", missing);
}

static json_int_t count(uint64_t value)
{
	return MIN(value, INT64_MAX);
}

/* What was not measured has no counts, so that it cannot be read as zero. */
static json_t *describe_axis(const struct axis_report *axis)
{
	const char *state = axis_state_names[axis->state];

	if (axis->state == AXIS_UNAVAILABLE)
		return json_pack("{ss ss}", "state", state, "reason", axis->reason);
	return json_pack("{ss sI sI sI sf sI ss*}", "state", state, "samples", count(axis->samples), "lost",
			 count(axis->lost), "truncated", count(axis->truncated), "coverage",
			 (double)axis->coverage_ppm / MILLION, "effective_samples",
			 count(axis->effective_samples), "reason", *axis->reason ? axis->reason : NULL);
}

static json_t *describe_axes(const struct transcript *transcript)
{
	auto_json json_t *axes = json_object();

	for (int axis = 0; axis < AXIS_COUNT; axis++)
		if ((transcript->reported_axes & (1U << axis)) &&
		    json_object_set_new(axes, axis_names[axis], describe_axis(&transcript->axes[axis])) < 0)
			return NULL;
	return take_pointer(axes);
}

static double seconds(uint64_t ns)
{
	return round((double)ns / NS_PER_MS) / 1000;
}

static json_t *first_and_last(const struct gauge_report *gauges, uint64_t first, uint64_t last)
{
	return gauges->readings ? json_pack("{sI sI}", "start", count(first), "end", count(last)) : NULL;
}

/* A command may end before it has been read even once. */
static json_t *describe_gauges(const struct gauge_report *gauges)
{
	const struct gauge_reading *first = &gauges->first, *last = &gauges->last;

	/* clang-format off */
	return json_pack("{sf so* so* so* so* so*}",
			 "cpu_sec", seconds(gauges->cpu_ns),
			 "rss_bytes", first_and_last(gauges, first->rss_bytes, last->rss_bytes),
			 "rss_peak_bytes", gauges->readings ? json_integer(count(gauges->rss_peak_bytes)) : NULL,
			 "rss_bytes_per_sec", gauges->readings > 1 ? json_integer(gauges->rss_bytes_per_sec) : NULL,
			 "threads", first_and_last(gauges, first->threads, last->threads),
			 "descriptors", first_and_last(gauges, first->descriptors, last->descriptors));
	/* clang-format on */
}

static json_t *describe_overhead(const struct capture_request *request, const struct transcript *transcript)
{
	const struct gauge_report *gauges = &transcript->gauges;
	double share =
		(double)gauges->overhead_ns / MAX(MAX(gauges->cpu_ns, transcript->window.duration_ns), 1);

	return json_pack("{sf sf}", "budget_percent", request->budget_ppm * 100.0 / MILLION, "spent_percent",
			 round(share * 100 * 1000) / 1000);
}

static json_t *list_notes(const struct transcript *transcript, const char *last_note)
{
	auto_json json_t *notes = json_array();

	vec_for_each(note, &transcript->notes)
		if (json_array_append_new(notes, json_string(note->text)) < 0)
			return NULL;
	if (*last_note && json_array_append_new(notes, json_string(last_note)) < 0)
		return NULL;
	return take_pointer(notes);
}

json_t *manifest_new(const struct collector_job *job, const struct transcript *transcript, int exit_status,
		     const char *last_note)
{
	const struct window_report *window = &transcript->window;

	/* clang-format off */
	return json_pack("{si ss ss ss ss so so sf si ss so so so so so so}",
			 "format", CAPTURE_FORMAT,
			 "workload", transcript->target.workload,
			 "version", job->labels.version,
			 "env", job->labels.env,
			 "kind", job->labels.is_replicate ? "replicate" : "head",
			 "instance", instance_name(),
			 "started_at", timestamp(window->start_unix_ns),
			 "duration_sec", seconds(window->duration_ns),
			 "hz", (int)job->request.hz,
			 "ended", ending_names[window->ending],
			 "target", describe_target(job->request.target_kind, &transcript->target, exit_status),
			 "probes", describe_probes(transcript),
			 "overhead", describe_overhead(&job->request, transcript),
			 "gauges", describe_gauges(&transcript->gauges),
			 "axes", describe_axes(transcript),
			 "notes", list_notes(transcript, last_note));
	/* clang-format on */
}
