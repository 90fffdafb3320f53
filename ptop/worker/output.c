#include "ptop/worker/output.h"

#include <stdio.h>

#include "common/pprof.h"
#include "ptop/worker/naming.h"

/* The monitor needs a few of the protocol's notes for itself. */
#define NOTES_MAX (PROTOCOL_NOTES_MAX - 8)
#define LOST_PERCENT_MAX 1

struct notes {
	int socket;
	size_t count;
};

/* A failure to send shows when the profile is sent. */
static void send_note(void *context, const struct error *text)
{
	struct notes *notes = context;

	if (notes->count++ < NOTES_MAX)
		protocol_send(notes->socket, FRAME_NOTE, text);
}

static int describe_window(struct profile *profile, const struct window_totals *totals)
{
	int cpu = profile_add_type(profile, "samples", "count")
			  ?: profile_add_type(profile, "cpu", "nanoseconds");

	if (cpu < 0)
		return cpu;
	profile->period_type = profile->types[cpu];
	profile->period = totals->period_ns;
	profile->time_ns = totals->start_unix_ns;
	profile->duration_ns = totals->duration_ns;
	return 0;
}

static int add_thread_label(struct profile *profile, const char name[THREAD_NAME_SIZE])
{
	int key = profile_add_string(profile, "thread_name");
	int text = profile_add_text(profile, name, strnlen(name, THREAD_NAME_SIZE));

	if (key < 0 || text < 0)
		return -ENOMEM;
	return text ? profile_add_labels(profile, &(struct profile_label){ key, text }, 1)
		    : PROFILE_NO_LABELS;
}

static int add_samples(struct profile *profile, const struct tally *tally, const uint32_t *locations,
		       const struct window_totals *totals)
{
	/* Lost samples were CPU time too, so each one that was kept stands for a little more. */
	double weight_ns =
		(double)totals->period_ns * (tally->samples + totals->lost_samples) / MAX(tally->samples, 1);
	auto_vec vec_of(uint32_t) stack = {};

	for (size_t id = 0, depth; id < tally->counts.count; id++) {
		const struct tallied_stack *tallied = tally_stack(tally, id, &depth);
		int64_t count = tally->counts.items[id], values[] = { count, count * weight_ns };
		int labels = add_thread_label(profile, tallied->thread_name);

		if (labels < 0 || vec_reserve(&stack, depth) < 0)
			return -ENOMEM;
		for (size_t i = 0; i < depth; i++)
			stack.items[i] = locations[tallied->sites[i]];
		if (profile_add_sample(profile, stack.items, depth, labels, values) < 0)
			return -ENOMEM;
	}
	return 0;
}

static int encode(int socket, const struct tally *tally, const struct window_totals *totals,
		  struct buffer *out)
{
	auto_free uint32_t *locations = calloc(intern_count(&tally->sites->all) + 1, sizeof(*locations));
	auto_profile struct profile *profile = NULL;
	struct notes notes = { socket };

	if (!locations || profile_new(&profile) < 0 || describe_window(profile, totals) < 0)
		return -ENOMEM;

	int result = naming_run(tally->sites, profile, locations, send_note, &notes);

	return result ?: add_samples(profile, tally, locations, totals) ?: pprof_encode(profile, out);
}

static int send_chunks(int socket, enum axis axis, const struct buffer *pprof)
{
	struct profile_chunk chunk = { .axis = axis };
	int result = 0;

	for (size_t sent = 0; result == 0 && sent < pprof->count; sent += chunk.size) {
		chunk.size = MIN(pprof->count - sent, sizeof(chunk.bytes));
		memcpy(chunk.bytes, pprof->items + sent, chunk.size);
		result = protocol_send(socket, FRAME_PROFILE, &chunk);
	}
	return result;
}

int output_send(int socket, const struct tally *tally, const struct window_totals *totals,
		struct error *error)
{
	struct axis_report report = { AXIS_CPU, AXIS_COMPLETE, tally->samples, totals->lost_samples,
				      tally->truncated };
	auto_buffer struct buffer pprof = {};
	int result = encode(socket, tally, totals, &pprof);

	if (result < 0)
		return error_set(error, result, "ptop's worker cannot build the profile: %s",
				 strerror(-result));
	if (report.lost * 100 > (report.samples + report.lost) * LOST_PERCENT_MAX) {
		report.state = AXIS_PARTIAL;
		snprintf(
			report.reason, sizeof(report.reason),
			"%.1f%% of samples were lost because ptop fell behind; lower --hz or give it more CPU",
			100.0 * report.lost / (report.samples + report.lost));
	}
	result = send_chunks(socket, AXIS_CPU, &pprof) ?: protocol_send(socket, FRAME_AXIS, &report);
	return result < 0 ? error_set(error, result, "witness has stopped reading from ptop") : 0;
}
