#include "ptop/worker/output.h"

#include <stdio.h>

#include "common/pprof.h"
#include "ptop/worker/axis_profile.h"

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

static int send_axis(int socket, const struct ledger *ledger, const struct names *names,
		     const struct binary *program, const struct window_totals *window,
		     struct axis_report *report)
{
	auto_profile struct profile *profile = NULL;
	auto_buffer struct buffer pprof = {};
	int result = 0;

	if (ledger->forgetful_axes & AXIS_BIT(report->axis))
		axis_degrade(report, report->axis == AXIS_INUSE ? AXIS_UNAVAILABLE : AXIS_PARTIAL,
			     "there were too many samples to follow them all up; capture for a shorter time");
	if (report->state != AXIS_UNAVAILABLE)
		result = axis_profile_build(ledger, names, program, window, report, &profile)
				 ?: pprof_encode(profile, &pprof);
	return result ?: send_chunks(socket, report->axis, &pprof) ?: protocol_send(socket, FRAME_AXIS, report);
}

static int send_axes(int socket, struct account *account, const struct names *names,
		     const struct binary *program, const struct window_totals *window)
{
	int result = ledger_close(&account->ledger);

	for (int axis = 0; result == 0 && axis < AXIS_COUNT; axis++)
		if (account->ledger.axes & AXIS_BIT(axis))
			result = send_axis(socket, &account->ledger, names, program, window,
					   &account->reports[axis]);
	return result;
}

static int send_replica(int socket, struct account *account, const struct names *names)
{
	struct replica_report *replica = &account->replica;
	const struct binary *program = binaries_get(account->ledger.stacks.sites->binaries, account->program);
	struct window_totals span = { replica->start_unix_ns, replica->duration_ns };

	if (program && program->module && *module_build_id(program->module))
		snprintf(replica->build_id, sizeof(replica->build_id), "%s",
			 module_build_id(program->module));
	return protocol_send(socket, FRAME_REPLICA, replica)
		       ?: send_axes(socket, account, names, program, &span);
}

/* A command may run many programs. The one that did the most work counts as the main executable. */
static const struct binary *busiest_program(struct binaries *binaries)
{
	const struct binary *busiest = NULL;

	vec_for_each(binary, &binaries->files)
		if ((*binary)->samples_as_program > (busiest ? busiest->samples_as_program : 0))
			busiest = *binary;
	return busiest ? binaries_get(binaries, busiest->file) : NULL;
}

int output_send(int socket, struct accounts *accounts, struct names *names,
		const struct window_totals *window, const struct intern *runtime_notes, struct error *error)
{
	struct notes notes = { socket };

	for (size_t i = 0; i < intern_count(runtime_notes); i++) {
		struct error note;

		error_format(&note, "%s", (const char *)intern_key(runtime_notes, i));
		send_note(&notes, &note);
	}

	int result = naming_run(names, accounts->sites, send_note, &notes);

	vec_for_each(account, &accounts->open) {
		if (result == 0 && !accounts->settings.has_replicas)
			result = send_axes(socket, *account, names,
					   busiest_program(accounts->sites->binaries), window);
		else if (result == 0 && (*account)->is_described)
			result = send_replica(socket, *account, names);
	}
	if (result == -EPIPE || result == -EAGAIN)
		return error_set(error, result, "witness has stopped reading from ptop");
	return result < 0 ? error_set(error, result, "ptop's worker cannot build the profile: %s",
				      strerror(-result))
			  : 0;
}
