#include "ptop/monitor/watch.h"

#include "ptop/monitor/replicas.h"
#include "ptop/monitor/selfcheck.h"

/* Windows join exactly, unless the wall clock has been set by more than this. */
#define CLOCK_STEP_NS (100 * NS_PER_MS)

/*
 * Files, names and address spaces are kept from window to window, and nothing picks out the dead ones. Once
 * there may be many, witness starts another ptop and stops this one, which frees them all.
 */
#define SETTLED_WINDOWS 4
#define YOUNG_WINDOWS 20
#define GROWTH_BYTES_MIN (8 * MIB)
#define GROWTH_FILES_MIN 256

/* The time that witness has to replace a ptop whose list is out of date. */
#define REVOCATION_GRACE_NS (3 * NS_PER_SEC)

struct watch {
	struct session session;
	struct replicas replicas;
	struct window_report window;
	uint64_t count;
	uint64_t settled_bytes, settled_files;
	uint64_t revoked_ns;
};

static void watch_free(struct watch *watch)
{
	replicas_free(&watch->replicas);
	session_free(&watch->session);
}

static uint64_t resident_bytes(pid_t pid)
{
	auto_close int process_fd = process_open(pid);
	uint64_t bytes;

	return process_resident_bytes(process_fd, &bytes) < 0 ? 0 : bytes;
}

static bool has_outgrown(uint64_t amount, uint64_t settled, uint64_t growth_min)
{
	return amount > settled + MAX(growth_min, settled / 4);
}

static bool is_worn(struct watch *watch)
{
	uint64_t bytes = resident_bytes(getpid()) + resident_bytes(watch->session.worker->pid);
	size_t files = watch->session.follower.files.all.count;

	if (++watch->count <= SETTLED_WINDOWS) {
		watch->settled_bytes = bytes;
		watch->settled_files = files;
	}
	return watch->count >= YOUNG_WINDOWS &&
	       (watch->replicas.any_has_left || has_outgrown(bytes, watch->settled_bytes, GROWTH_BYTES_MIN) ||
		has_outgrown(files, watch->settled_files, GROWTH_FILES_MIN));
}

static int ask_for_renewal(struct watch *watch)
{
	uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);

	if (!watch->revoked_ns && replicas_are_revoked(&watch->replicas))
		watch->revoked_ns = now_ns;
	if (watch->revoked_ns && now_ns - watch->revoked_ns > REVOCATION_GRACE_NS)
		return error_set(watch->session.error, -EACCES,
				 "the allowlist has changed since ptop read it");
	return is_worn(watch) || watch->revoked_ns ? session_tell_witness(&watch->session, FRAME_WORN, NULL)
						   : 0;
}

static int pass_window(struct watch *watch)
{
	struct session *session = &watch->session;
	uint64_t deadline_ns = session->governor.budget.end_ns;

	alarm(session->request->duration_ms / 1000 + PROTOCOL_FINISH_SEC);
	do {
		int is_called =
			replicas_update(&watch->replicas)
				?: session_step(session, MIN(deadline_ns, replicas_due_ns(&watch->replicas)));

		if (is_called)
			return is_called < 0 ? is_called : session_read_stop(session);
	} while (clock_ns(CLOCK_MONOTONIC) < deadline_ns);
	return ENDED_ON_TIME;
}

static int commit_window(struct watch *watch, enum window_ending ending)
{
	struct session *session = &watch->session;
	struct window_report *window = &watch->window;
	uint64_t start_ns = session->governor.at_start.time_ns;

	if (ending != ENDED_ON_TIME && session_close(session) < 0)
		return -EIO;
	governor_turn(&session->governor);

	uint64_t end_ns = session->governor.at_start.time_ns, unix_ns = clock_ns(CLOCK_REALTIME);

	window->ending = ending;
	window->duration_ns = end_ns - start_ns;
	if (replicas_report(&watch->replicas, window, end_ns) < 0 || session_finish(session, window) < 0 ||
	    (ending == ENDED_ON_TIME && ask_for_renewal(watch) < 0) ||
	    session_tell_witness(session, FRAME_END, window) < 0)
		return -EIO;
	window->start_unix_ns += window->duration_ns;
	if ((uint64_t)llabs((int64_t)(unix_ns - window->start_unix_ns)) > CLOCK_STEP_NS)
		window->start_unix_ns = unix_ns;
	return 0;
}

static int open_first_window(struct watch *watch, const struct watch_request *request)
{
	struct session *session = &watch->session;

	if (selfcheck_require(session->error) < 0 || replicas_start(&watch->replicas, session, request) < 0 ||
	    session_attach(session, true) < 0 || session_tell_witness(session, FRAME_WATCHING, NULL) < 0 ||
	    replicas_check_pins(&watch->replicas) < 0 || replicas_update(&watch->replicas) < 0 ||
	    session_survey(session) < 0 || session_prepare(session) < 0)
		return -EIO;
	governor_start(&session->governor, session->worker->pid);
	watch->window.start_unix_ns = clock_ns(CLOCK_REALTIME);
	return session_tell_witness(session, FRAME_STARTED, NULL);
}

int watch_run(const struct watch_request *request, struct child *worker, struct error *error)
{
	struct capture_request sampling = request->capture;
	auto_release(watch_free) struct watch watch = { { &sampling, worker, error } };
	int ending = ENDED_ON_TIME;

	sampling.target_kind = TARGET_WORKLOAD;
	if (!request->is_sampling) {
		sampling.axes = 0;
		sampling.hz = 1;
	}
	if (!sampling.hz || sampling.duration_ms < WATCH_WINDOW_MS_MIN ||
	    sampling.duration_ms > WATCH_WINDOW_MS_MAX || !sampling.budget_ppm)
		return error_set(error, -EINVAL,
				 "the request has no rate, no budget, or a window outside 0.1 to 300 s");
	if (open_first_window(&watch, request) < 0)
		return -EIO;
	while (ending == ENDED_ON_TIME)
		if ((ending = pass_window(&watch)) < 0 || commit_window(&watch, ending) < 0)
			return -EIO;
	return 0;
}
