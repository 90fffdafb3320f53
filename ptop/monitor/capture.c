#include "ptop/monitor/capture.h"

#include <poll.h>

#include "ptop/monitor/follower.h"
#include "ptop/monitor/selfcheck.h"

/* How long a new mapping can wait to be opened, and how often progress is told. */
#define TICK_MS 250

struct session {
	const struct capture_request *request;
	struct child *worker;
	struct probes *probes;
	struct follower follower;
	struct error *error;
};

static int tell_witness(struct session *session, enum frame_type type, const void *body)
{
	int result = protocol_send(PROTOCOL_FD, type, body);

	return result < 0 ? error_set(session->error, result, "witness has stopped reading from ptop") : 0;
}

/* Returns CHANNEL_TYPE_COUNT once a worker that may end has done so, else 0 or an error. */
static int serve_worker(struct session *session, bool may_end)
{
	union channel_message request;
	int type = child_receive(session->worker, WIRE_BIT(CHANNEL_SYNC) | WIRE_BIT(CHANNEL_OPEN), may_end,
				 &request, session->error);

	if (type == CHANNEL_OPEN)
		return files_answer(&session->follower.files, &request.file, session->error);
	if (type == CHANNEL_SYNC)
		return follower_catch_up(&session->follower, &request.time_ns)
			       ?: child_send(session->worker, CHANNEL_SYNCED, &request.time_ns, -1,
					     session->error);
	return type;
}

static int read_stop(struct session *session)
{
	union frame frame;
	int type = protocol_receive(PROTOCOL_FD, WIRE_BIT(FRAME_STOP), &frame);

	if (type < 0)
		return error_set(session->error, type, "ptop cannot read from witness: %s", strerror(-type));
	return ENDED_BY_STOP;
}

/* Keeps the worker served for that long, and returns the window_ending that came first. */
static int watch(struct session *session, uint32_t span_ms, bool tell_progress)
{
	uint64_t now_ns = clock_ns(CLOCK_MONOTONIC), deadline_ns = now_ns + span_ms * NS_PER_MS,
		 told_ns = now_ns;
	int event_fds[EVENTS_FD_COUNT];

	events_fds(session->follower.events, event_fds);
	for (; now_ns < deadline_ns; now_ns = clock_ns(CLOCK_MONOTONIC)) {
		struct pollfd watched[] = { { PROTOCOL_FD, POLLIN },
					    { session->worker->socket, POLLIN },
					    { event_fds[0], POLLIN },
					    { event_fds[1], POLLIN } };
		uint64_t taken = probes_counters(session->probes).taken_samples, known_until_ns = 0;

		poll(watched, ARRAY_SIZE(watched), MIN(TICK_MS, howmany(deadline_ns - now_ns, NS_PER_MS)));

		int result = watched[1].revents ? serve_worker(session, false)
						: follower_catch_up(&session->follower, &known_until_ns);

		if (result == 0 && tell_progress && now_ns - told_ns >= NS_PER_SEC) {
			told_ns = now_ns;
			result = tell_witness(session, FRAME_PROGRESS, &taken);
		}
		if (result < 0)
			return result;
		if (!probes_next_member(session->probes, 0))
			return follower_catch_up(&session->follower, &known_until_ns)
				       ?: session->follower.last_departure == MEMBER_EXITED ? ENDED_BY_EXIT
											    : ENDED_BY_EXEC;
		if (watched[0].revents)
			return read_stop(session);
	}
	return ENDED_ON_TIME;
}

static int warm_up(struct session *session)
{
	static const char *const endings[ENDED_COUNT] = {
		[ENDED_BY_STOP] = "the capture was stopped",
		[ENDED_BY_EXIT] = "the target exited",
		[ENDED_BY_EXEC] = "the target ran another program (exec)",
	};
	int ending = watch(session, session->request->warmup_ms, false);

	if (ending <= ENDED_ON_TIME)
		return ending;
	return error_set(session->error, -ESRCH, "%s during the warmup, so nothing was measured",
			 endings[ending]);
}

static int measure(struct session *session, struct window_report *window)
{
	uint64_t start_ns = clock_ns(CLOCK_MONOTONIC);

	window->start_unix_ns = clock_ns(CLOCK_REALTIME);
	probes_set_window(session->probes, true);

	int ending = tell_witness(session, FRAME_STARTED, NULL)
			     ?: watch(session, session->request->duration_ms, true);

	probes_set_window(session->probes, false);
	window->duration_ns = clock_ns(CLOCK_MONOTONIC) - start_ns;
	window->ending = ending;
	return MIN(ending, 0);
}

static int finish(struct session *session, const struct window_report *window, uint64_t period_ns)
{
	static const struct error privileged_note = {
		"part of the command gained privileges or ran a program that the caller cannot read, and was not followed"
	};
	struct window_totals totals = { window->start_unix_ns, window->duration_ns, period_ns,
					probes_counters(session->probes).lost_samples };
	int result = 0;

	alarm(PROTOCOL_FINISH_SEC);
	if (session->request->target_kind == TARGET_COMMAND && session->follower.some_left_at_exec)
		result = tell_witness(session, FRAME_NOTE, &privileged_note);
	if (result == 0)
		result = child_send(session->worker, CHANNEL_FINISH, &totals, -1, session->error);
	while (result == 0)
		result = serve_worker(session, true);
	return result < 0 ? result : tell_witness(session, FRAME_END, window);
}

static int attach(struct session *session, struct target *target, uint64_t period_ns)
{
	struct error *error = session->error;

	if (probes_load(target, session->request->hz, &session->probes, error) < 0 ||
	    child_give_ring(session->worker, probes_sample_ring(session->probes), error) < 0 ||
	    follower_start(&session->follower, session->probes, session->worker, error) < 0 ||
	    probes_attach_cpu_clock(session->probes, period_ns, error) < 0)
		return -EIO;

	int count = follower_enlist(&session->follower, target);

	if (count < 0)
		return count;
	target->report.process_count = count;
	return tell_witness(session, FRAME_TARGET, &target->report)
		       ?: tell_witness(session, FRAME_PROBE, &(struct part_report){ PROBE_CPU, true });
}

static void session_free(struct session *session)
{
	follower_free(&session->follower);
	probes_free(session->probes);
}

int capture_run(const struct capture_request *request, struct child *worker, struct error *error)
{
	auto_release(target_free) struct target target = TARGET_UNRESOLVED;
	auto_release(session_free) struct session session = { request, worker, .error = error };
	struct window_report window;

	if (!request->hz || !request->duration_ms || !request->axes)
		return error_set(error, -EINVAL, "the request has no rate, no duration or no axis");

	uint64_t period_ns = NS_PER_SEC / request->hz;

	alarm((request->warmup_ms + request->duration_ms) / 1000 + PROTOCOL_FINISH_SEC);
	if (selfcheck_require(error) < 0 || target_resolve(&target, request, error) < 0 ||
	    attach(&session, &target, period_ns) < 0 || warm_up(&session) < 0 ||
	    measure(&session, &window) < 0)
		return -EIO;
	return finish(&session, &window, period_ns);
}
