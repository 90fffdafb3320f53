#include "ptop/monitor/capture.h"

#include "ptop/monitor/coverage.h"
#include "ptop/monitor/gauges.h"
#include "ptop/monitor/selfcheck.h"
#include "ptop/monitor/session.h"

static int report_progress(struct session *session)
{
	uint64_t taken = 0;

	for (int source = 0; source < SOURCE_COUNT; source++)
		taken += session->probes->shared->taken_samples[source];
	return session_tell_witness(session, FRAME_PROGRESS, &taken);
}

static int departure(struct session *session)
{
	uint64_t known_until_ns = 0;

	return follower_catch_up(&session->follower, &known_until_ns)
		       ?: session->follower.last_departure == MEMBER_EXITED ? ENDED_BY_EXIT
									    : ENDED_BY_EXEC;
}

/* Returns the window_ending that came first. `gauges` is NULL during the warmup. */
static int pass_time(struct session *session, uint32_t span_ms, struct gauges *gauges)
{
	uint64_t deadline_ns = clock_ns(CLOCK_MONOTONIC) + span_ms * NS_PER_MS;

	while (clock_ns(CLOCK_MONOTONIC) < deadline_ns) {
		uint64_t reviewed_ns = session->reviewed_ns;
		int is_called = session_step(session, deadline_ns);

		if (is_called < 0 || (session->reviewed_ns != reviewed_ns && report_progress(session) < 0))
			return -EIO;
		if (gauges)
			gauges_update(gauges);
		if (!probes_next_member(session->probes, 0))
			return departure(session);
		if (is_called)
			return session_read_stop(session);
	}
	return ENDED_ON_TIME;
}

static int attach(struct session *session, struct target *target)
{
	struct follower *follower = &session->follower;

	if (session_attach(session, false) < 0 || follower_enlist(follower, target, 0) < 0 ||
	    (target->kind != TARGET_COMMAND && follower_settle(follower) < 0))
		return -EIO;
	target->report.process_count = follower->families.items[0].members;
	return session_survey(session) ?: session_tell_witness(session, FRAME_TARGET, &target->report);
}

static int warm_up(struct session *session)
{
	static const char *const endings[ENDED_COUNT] = {
		[ENDED_BY_STOP] = "the capture was stopped",
		[ENDED_BY_EXIT] = "the target exited",
		[ENDED_BY_EXEC] = "the target ran another program (exec)",
	};
	int ending = pass_time(session, session->request->warmup_ms, NULL);

	if (ending <= ENDED_ON_TIME)
		return ending;
	return error_set(session->error, -ESRCH, "%s during the warmup, so nothing was measured",
			 endings[ending]);
}

static int measure(struct session *session, struct window_report *window, struct gauge_report *report)
{
	struct gauges gauges;

	if (session_prepare(session) < 0)
		return -EIO;
	gauges_start(&gauges, session->probes);
	governor_start(&session->governor, session->worker->pid);
	window->start_unix_ns = clock_ns(CLOCK_REALTIME);

	int ending = session_tell_witness(session, FRAME_STARTED, NULL)
			     ?: pass_time(session, session->request->duration_ms, &gauges);

	window->duration_ns = clock_ns(CLOCK_MONOTONIC) - session->governor.at_start.time_ns;
	window->ending = ending;
	if (ending < 0 || session_close(session) < 0)
		return -EIO;
	*report = gauges_finish(&gauges);
	governor_join(&session->governor);
	governor_turn(&session->governor);
	report->overhead_ns = session->governor.overhead_ns;
	return 0;
}

static int report_probes(struct session *session)
{
	static const struct error privileged_note = {
		"part of the command gained privileges or ran a program that the caller cannot read, and was not followed"
	};
	struct part_report part;
	int result = 0;

	if (session->request->target_kind == TARGET_COMMAND && session->follower.some_left_at_exec)
		result = session_tell_witness(session, FRAME_NOTE, &privileged_note);
	for (int id = 0; result == 0 && id < PROBE_COUNT; id++)
		if (coverage_of_probe(&session->governor, id, &part))
			result = session_tell_witness(session, FRAME_PROBE, &part);
	return result;
}

static int finish(struct session *session, const struct window_report *window,
		  const struct gauge_report *gauges)
{
	alarm(PROTOCOL_FINISH_SEC);
	if (report_probes(session) < 0 || session_tell_witness(session, FRAME_GAUGES, gauges) < 0 ||
	    session_finish(session, window) < 0)
		return -EIO;
	return session_tell_witness(session, FRAME_END, window);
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
