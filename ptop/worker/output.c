#include "ptop/worker/output.h"

#include "common/pprof.h"
#include "ptop/worker/axis_profile.h"
#include "ptop/worker/naming.h"

/* The monitor needs a few of the protocol's notes for itself. */
#define NOTES_MAX (PROTOCOL_NOTES_MAX - 8)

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

static int send_axis(int socket, const struct ledger *ledger, const struct named_sites *names,
		     const struct window_totals *window, struct axis_report *report)
{
	auto_profile struct profile *profile = NULL;
	auto_buffer struct buffer pprof = {};
	int result = 0;

	if (ledger->forgetful_axes & AXIS_BIT(report->axis))
		axis_degrade(report, report->axis == AXIS_INUSE ? AXIS_UNAVAILABLE : AXIS_PARTIAL,
			     "there were too many samples to follow them all up; capture for a shorter time");
	if (report->state != AXIS_UNAVAILABLE)
		result = axis_profile_build(ledger, names, window, report, &profile)
				 ?: pprof_encode(profile, &pprof);
	return result ?: send_chunks(socket, report->axis, &pprof) ?: protocol_send(socket, FRAME_AXIS, report);
}

int output_send(int socket, struct ledger *ledger, const struct window_totals *window,
		struct axis_report reports[AXIS_COUNT], const struct intern *runtime_notes,
		struct error *error)
{
	struct sites *sites = ledger->stacks.sites;
	auto_free uint32_t *locations = calloc(intern_count(&sites->all) + 1, sizeof(*locations));
	auto_profile struct profile *named = NULL;
	struct notes notes = { socket };
	int result = locations ? profile_new(&named) : -ENOMEM;

	for (size_t i = 0; i < intern_count(runtime_notes); i++) {
		struct error note;

		error_format(&note, "%s", (const char *)intern_key(runtime_notes, i));
		send_note(&notes, &note);
	}
	result = result ?: ledger_close(ledger) ?: naming_run(sites, named, locations, send_note, &notes);
	for (int axis = 0; result == 0 && axis < AXIS_COUNT; axis++)
		if (ledger->axes & AXIS_BIT(axis))
			result = send_axis(socket, ledger, &(struct named_sites){ named, locations }, window,
					   &reports[axis]);
	if (result == -EPIPE || result == -EAGAIN)
		return error_set(error, result, "witness has stopped reading from ptop");
	return result < 0 ? error_set(error, result, "ptop's worker cannot build the profile: %s",
				      strerror(-result))
			  : 0;
}
