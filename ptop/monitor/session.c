#include "ptop/monitor/session.h"

#include <poll.h>

#include "ptop/monitor/coverage.h"

#define CAPTURE_BATCH_MS 250
/* At a low rate, most of what ptop costs is waking up. */
#define WATCH_BATCH_MS_MAX 1000
#define WATCH_BATCHES_MIN 2

#define WORKER_MESSAGES                                                                                 \
	(WIRE_BIT(CHANNEL_SYNC) | WIRE_BIT(CHANNEL_OPEN) | WIRE_BIT(CHANNEL_ALLOCATOR) |                \
	 WIRE_BIT(CHANNEL_GO_PROCESS) | WIRE_BIT(CHANNEL_BORROW) | WIRE_BIT(CHANNEL_BORROW_CODE_FILE) | \
	 WIRE_BIT(CHANNEL_RECIPE))

enum awaiting {
	AWAITING_NOTHING,
	AWAITING_READY,
	AWAITING_EXIT,
};

int session_tell_witness(struct session *session, enum frame_type type, const void *body)
{
	int result = protocol_send(PROTOCOL_FD, type, body);

	return result < 0 ? error_set(session->error, result, "witness has stopped reading from ptop") : 0;
}

int session_tell_worker(struct session *session, enum channel_type type, const void *body)
{
	return child_send(session->worker, type, body, -1, session->error);
}

/* Acts on one message. Returns 1 when it was the one awaited. */
static int serve_worker(struct session *session, enum awaiting awaiting)
{
	union channel_message message;
	int type = child_receive(session->worker,
				 WORKER_MESSAGES | (awaiting == AWAITING_READY ? WIRE_BIT(CHANNEL_READY) : 0),
				 awaiting == AWAITING_EXIT, &message, session->error);

	switch (type) {
	case CHANNEL_OPEN:
		return files_answer(&session->follower.files, &message.file, session->error);
	case CHANNEL_SYNC:
		return follower_catch_up(&session->follower, &message.time_ns)
			       ?: session_tell_worker(session, CHANNEL_SYNCED, &message.time_ns);
	case CHANNEL_ALLOCATOR:
		/* One that is refused is left without probes, and the result says that none was found. */
		heap_lane_add(&session->governor.heap, &session->follower.files, &message.allocator);
		return 0;
	case CHANNEL_BORROW:
		return follower_answer_borrow(&session->follower, &message.borrow);
	case CHANNEL_BORROW_CODE_FILE:
		return follower_lend_code_file(&session->follower, &message.borrow);
	case CHANNEL_RECIPE:
		return follower_set_recipe(&session->follower, &message.recipe);
	case CHANNEL_GO_PROCESS:
		probes_mark_go(session->probes, message.pid);
		return session->request->axes & RUNTIME_AXES
			       ? follower_lend_memory(&session->follower, message.pid)
			       : 0;
	}
	return MIN(type, 1);
}

static int await_worker(struct session *session, enum awaiting awaiting)
{
	int result;

	do
		result = serve_worker(session, awaiting);
	while (result == 0);
	return MIN(result, 0);
}

int session_read_stop(struct session *session)
{
	union frame frame;
	int type = protocol_receive(PROTOCOL_FD, WIRE_BIT(FRAME_STOP), &frame);

	if (type < 0)
		return error_set(session->error, type, "ptop cannot read from witness: %s", strerror(-type));
	return ENDED_BY_STOP;
}

int session_step(struct session *session, uint64_t deadline_ns)
{
	uint64_t now_ns = clock_ns(CLOCK_MONOTONIC), known_until_ns = 0;
	int event_fds[EVENTS_FD_COUNT];

	events_fds(session->follower.events, event_fds);

	struct pollfd watched[] = { { PROTOCOL_FD, POLLIN },
				    { session->worker->socket, POLLIN },
				    { event_fds[0], POLLIN },
				    { event_fds[1], POLLIN } };

	poll(watched, ARRAY_SIZE(watched),
	     MIN(session->tick_ms, howmany(MAX(deadline_ns, now_ns) - now_ns, NS_PER_MS)));

	int result = watched[1].revents ? serve_worker(session, AWAITING_NOTHING)
					: follower_catch_up(&session->follower, &known_until_ns);

	now_ns = clock_ns(CLOCK_MONOTONIC);
	if (session->probes->shared->window_open &&
	    now_ns - MAX(session->reviewed_ns, session->governor.at_start.time_ns) >= NS_PER_SEC) {
		session->reviewed_ns = now_ns;
		governor_review(&session->governor);
	}
	return result < 0 ? result : watched[0].revents != 0;
}

int session_attach(struct session *session, bool has_replicas)
{
	const struct capture_request *request = session->request;
	struct error *error = session->error;
	struct ring_settings ring = { request->axes, NS_PER_SEC / request->hz, has_replicas,
				      has_replicas ? MIN(request->duration_ms / WATCH_BATCHES_MIN,
							 WATCH_BATCH_MS_MAX)
						   : CAPTURE_BATCH_MS };

	/* The worker wakes the monitor for each batch, and a watch makes do with that. */
	session->tick_ms = ring.batch_ms + (has_replicas ? ring.batch_ms / 8 : 0);
	if (probes_load(request->axes, request->hz, &session->probes, error) < 0 ||
	    child_give_ring(session->worker, probes_sample_ring(session->probes), &ring, error) < 0)
		return -EIO;
	return follower_start(&session->follower, session->probes, session->worker, error);
}

int session_survey(struct session *session)
{
	return session_tell_worker(session, CHANNEL_SURVEY, NULL) ?: await_worker(session, AWAITING_READY);
}

/* A window in which no probe works would only waste the user's time. */
static int require_a_probe(struct session *session)
{
	const struct probe *failed = NULL;

	for (int id = PROBE_COUNT - 1; id >= 0; id--) {
		if (session->probes->all[id].program)
			return 0;
		if (session->probes->all[id].is_wanted)
			failed = &session->probes->all[id];
	}
	if (!failed)
		return 0;
	return error_set(session->error, -ENOENT, "nothing can be measured, because probe %s is missing: %s",
			 catalog[failed - session->probes->all].name, failed->problem.text);
}

int session_prepare(struct session *session)
{
	governor_prepare(&session->governor, session->probes, session->request);
	return require_a_probe(session) ?: session_tell_worker(session, CHANNEL_WINDOW_OPENS, NULL) ?: await_worker(session, AWAITING_READY);
}

int session_close(struct session *session)
{
	int result = session_tell_worker(session, CHANNEL_WINDOW_CLOSES, NULL);

	governor_stop(&session->governor);
	return result;
}

int session_finish(struct session *session, const struct window_report *window)
{
	struct window_totals totals = { window->start_unix_ns, window->duration_ns };
	int result = 0;

	for (int axis = 0; result == 0 && axis < AXIS_COUNT; axis++) {
		struct axis_report report = coverage_of_axis(&session->governor, axis, window->duration_ns,
							     session->follower.forks);

		if (session->request->axes & AXIS_BIT(axis))
			result = session_tell_worker(session, CHANNEL_AXIS, &report);
	}
	session->follower.forks = 0;
	return result ?: session_tell_worker(session, CHANNEL_FINISH, &totals) ?:
		await_worker(session, session->probes->shared->window_open ? AWAITING_READY : AWAITING_EXIT);
}

void session_free(struct session *session)
{
	governor_free(&session->governor);
	follower_free(&session->follower);
	probes_free(session->probes);
}
