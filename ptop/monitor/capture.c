#include "ptop/monitor/capture.h"

#include <poll.h>

#include "ptop/monitor/coverage.h"
#include "ptop/monitor/follower.h"
#include "ptop/monitor/gauges.h"
#include "ptop/monitor/selfcheck.h"

/* How long a new mapping can wait to be opened. */
#define TICK_MS 250

#define WORKER_MESSAGES                                                                  \
	(WIRE_BIT(CHANNEL_SYNC) | WIRE_BIT(CHANNEL_OPEN) | WIRE_BIT(CHANNEL_ALLOCATOR) | \
	 WIRE_BIT(CHANNEL_GO_PROCESS) | WIRE_BIT(CHANNEL_BORROW) | WIRE_BIT(CHANNEL_RECIPE))

struct session {
	const struct capture_request *request;
	struct child *worker;
	struct error *error;
	struct probes *probes;
	struct follower follower;
	struct governor governor;
	struct gauges gauges;
};

enum awaiting {
	AWAITING_NOTHING,
	AWAITING_READY,
	AWAITING_EXIT,
};

static int tell_witness(struct session *session, enum frame_type type, const void *body)
{
	int result = protocol_send(PROTOCOL_FD, type, body);

	return result < 0 ? error_set(session->error, result, "witness has stopped reading from ptop") : 0;
}

static int tell_worker(struct session *session, enum channel_type type, const void *body)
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
			       ?: tell_worker(session, CHANNEL_SYNCED, &message.time_ns);
	case CHANNEL_ALLOCATOR:
		/* One that is refused is left without probes, and the result says that none was found. */
		heap_lane_add(&session->governor.heap, &session->follower.files, &message.allocator);
		return 0;
	case CHANNEL_BORROW:
		return follower_answer_borrow(&session->follower, &message.borrow);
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

static int read_stop(struct session *session)
{
	union frame frame;
	int type = protocol_receive(PROTOCOL_FD, WIRE_BIT(FRAME_STOP), &frame);

	if (type < 0)
		return error_set(session->error, type, "ptop cannot read from witness: %s", strerror(-type));
	return ENDED_BY_STOP;
}

static int tend_window(struct session *session, uint64_t *reviewed_ns)
{
	uint64_t now_ns = clock_ns(CLOCK_MONOTONIC), taken = 0;

	gauges_update(&session->gauges);
	if (now_ns - *reviewed_ns < NS_PER_SEC)
		return 0;
	*reviewed_ns = now_ns;
	governor_review(&session->governor);
	for (int source = 0; source < SOURCE_COUNT; source++)
		taken += session->probes->shared->taken_samples[source];
	return tell_witness(session, FRAME_PROGRESS, &taken);
}

static int departure(struct session *session)
{
	uint64_t known_until_ns = 0;

	return follower_catch_up(&session->follower, &known_until_ns)
		       ?: session->follower.last_departure == MEMBER_EXITED ? ENDED_BY_EXIT
									    : ENDED_BY_EXEC;
}

/* Keeps the worker served for that long, and returns the window_ending that came first. */
static int watch(struct session *session, uint32_t span_ms)
{
	uint64_t now_ns = clock_ns(CLOCK_MONOTONIC), deadline_ns = now_ns + span_ms * NS_PER_MS,
		 reviewed_ns = now_ns;
	int event_fds[EVENTS_FD_COUNT];

	events_fds(session->follower.events, event_fds);
	for (; now_ns < deadline_ns; now_ns = clock_ns(CLOCK_MONOTONIC)) {
		struct pollfd watched[] = { { PROTOCOL_FD, POLLIN },
					    { session->worker->socket, POLLIN },
					    { event_fds[0], POLLIN },
					    { event_fds[1], POLLIN } };
		uint64_t known_until_ns = 0;

		poll(watched, ARRAY_SIZE(watched), MIN(TICK_MS, howmany(deadline_ns - now_ns, NS_PER_MS)));

		int result = watched[1].revents ? serve_worker(session, AWAITING_NOTHING)
						: follower_catch_up(&session->follower, &known_until_ns);

		if (result == 0 && session->probes->shared->window_open)
			result = tend_window(session, &reviewed_ns);
		if (result < 0)
			return result;
		if (!probes_next_member(session->probes, 0))
			return departure(session);
		if (watched[0].revents)
			return read_stop(session);
	}
	return ENDED_ON_TIME;
}

static int attach(struct session *session, struct target *target)
{
	const struct capture_request *request = session->request;
	struct error *error = session->error;

	if (probes_load(target, request->axes, request->hz, &session->probes, error) < 0 ||
	    child_give_ring(session->worker, probes_sample_ring(session->probes), request, error) < 0 ||
	    follower_start(&session->follower, session->probes, session->worker, error) < 0)
		return -EIO;

	int count = follower_enlist(&session->follower, target);

	if (count < 0)
		return count;
	target->report.process_count = count;
	return tell_worker(session, CHANNEL_SURVEY, NULL) ?: await_worker(session, AWAITING_READY) ?:
		tell_witness(session, FRAME_TARGET, &target->report);
}

static int warm_up(struct session *session)
{
	static const char *const endings[ENDED_COUNT] = {
		[ENDED_BY_STOP] = "the capture was stopped",
		[ENDED_BY_EXIT] = "the target exited",
		[ENDED_BY_EXEC] = "the target ran another program (exec)",
	};
	int ending = watch(session, session->request->warmup_ms);

	if (ending <= ENDED_ON_TIME)
		return ending;
	return error_set(session->error, -ESRCH, "%s during the warmup, so nothing was measured",
			 endings[ending]);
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
	return error_set(session->error, -ENOENT, "nothing can be measured, because probe %s is missing: %s",
			 catalog[failed - session->probes->all].name, failed->problem.text);
}

static int measure(struct session *session, struct window_report *window, struct gauge_report *gauges)
{
	governor_prepare(&session->governor, session->probes, session->request);
	if (require_a_probe(session) < 0)
		return -ENOENT;
	if (tell_worker(session, CHANNEL_WINDOW_OPENS, NULL) < 0 || await_worker(session, AWAITING_READY) < 0)
		return -EIO;
	gauges_start(&session->gauges, session->probes);
	governor_start(&session->governor, session->worker->pid);
	window->start_unix_ns = clock_ns(CLOCK_REALTIME);

	int ending =
		tell_witness(session, FRAME_STARTED, NULL) ?: watch(session, session->request->duration_ms);

	window->duration_ns = clock_ns(CLOCK_MONOTONIC) - session->governor.started_ns;
	window->ending = ending;
	if (ending >= 0)
		ending = tell_worker(session, CHANNEL_WINDOW_CLOSES, NULL);
	governor_stop(&session->governor);
	*gauges = gauges_finish(&session->gauges);
	governor_join(&session->governor);
	gauges->overhead_ns = session->governor.overhead_ns;
	return MIN(ending, 0);
}

static int report_coverage(struct session *session, const struct window_report *window)
{
	static const struct error privileged_note = {
		"part of the command gained privileges or ran a program that the caller cannot read, and was not followed"
	};
	struct part_report part;
	int result = 0;

	if (session->request->target_kind == TARGET_COMMAND && session->follower.some_left_at_exec)
		result = tell_witness(session, FRAME_NOTE, &privileged_note);
	for (int id = 0; result == 0 && id < PROBE_COUNT; id++)
		if (coverage_of_probe(&session->governor, id, &part))
			result = tell_witness(session, FRAME_PROBE, &part);
	for (int axis = 0; result == 0 && axis < AXIS_COUNT; axis++) {
		struct axis_report report = coverage_of_axis(&session->governor, axis, window->duration_ns,
							     session->follower.forks);

		if (session->request->axes & AXIS_BIT(axis))
			result = tell_worker(session, CHANNEL_AXIS, &report);
	}
	return result;
}

static int finish(struct session *session, const struct window_report *window,
		  const struct gauge_report *gauges)
{
	struct window_totals totals = { window->start_unix_ns, window->duration_ns };

	alarm(PROTOCOL_FINISH_SEC);
	if (report_coverage(session, window) < 0 || tell_witness(session, FRAME_GAUGES, gauges) < 0 ||
	    tell_worker(session, CHANNEL_FINISH, &totals) < 0 || await_worker(session, AWAITING_EXIT) < 0)
		return -EIO;
	return tell_witness(session, FRAME_END, window);
}

static void session_free(struct session *session)
{
	governor_free(&session->governor);
	follower_free(&session->follower);
	probes_free(session->probes);
}

int capture_run(const struct capture_request *request, struct child *worker, struct error *error)
{
	auto_release(target_free) struct target target = TARGET_UNRESOLVED;
	auto_release(session_free) struct session session = { request, worker, error };
	struct window_report window;
	struct gauge_report gauges;

	if (!request->hz || !request->duration_ms || !request->axes || !request->budget_ppm)
		return error_set(error, -EINVAL,
				 "the request has no rate, no duration, no axis or no budget");
	alarm((request->warmup_ms + request->duration_ms) / 1000 + PROTOCOL_FINISH_SEC);
	if (selfcheck_require(error) < 0 || target_resolve(&target, request, error) < 0 ||
	    attach(&session, &target) < 0 || warm_up(&session) < 0 || measure(&session, &window, &gauges) < 0)
		return -EIO;
	return finish(&session, &window, &gauges);
}
