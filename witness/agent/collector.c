#include "witness/agent/collector.h"

#include <sys/signalfd.h>
#include <sys/wait.h>

#include "common/text.h"
#include "witness/agent/command.h"
#include "witness/agent/manifest.h"
#include "witness/collector/ptop.h"

/* timeout(1) and sudo pass one signal on twice, to the process and to its group. */
#define STOP_ECHO_NS (200 * NS_PER_MS)
#define SHELL_SIGNAL_STATUS 128

enum {
	WAKE_STOP,
	WAKE_COMMAND
};

struct run {
	const struct collector_job *job;
	struct ptop ptop;
	struct command command;
	struct transcript transcript;
	uint64_t interrupted_ns;
	bool has_sent_stop;
	bool command_left; /* by itself, before it was asked to */
};

static void tell(const struct run *run, const char *text)
{
	if (run->job->observer.on_news)
		run->job->observer.on_news(run->job->observer.context, text);
}

static void allow_time(struct run *run, uint32_t wait_ms)
{
	run->ptop.deadline_ns =
		clock_ns(CLOCK_MONOTONIC) + ((uint64_t)wait_ms + run->job->patience_ms) * NS_PER_MS;
}

static void close_window(struct run *run)
{
	if (run->has_sent_stop || run->transcript.phase != PHASE_MEASURING)
		return;
	/* If this fails ptop has gone, which the next read explains. */
	protocol_send(run->ptop.socket, FRAME_STOP, NULL);
	run->has_sent_stop = true;
	allow_time(run, 0);
}

static int on_interrupt(struct run *run, struct error *error)
{
	uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
	struct signalfd_siginfo message;

	if (run->job->discard_on_stop)
		return error_set(error, -ECANCELED, "interrupted; the capture was discarded");
	if (read(run->job->stop_fd, &message, sizeof(message)) <= 0)
		run->ptop.wake_fds[WAKE_STOP] = -1;
	if (run->transcript.phase < PHASE_MEASURING)
		return error_set(error, -ECANCELED,
				 "interrupted before the window opened; nothing was measured");
	if (run->interrupted_ns && now_ns - run->interrupted_ns > STOP_ECHO_NS)
		return error_set(error, -ECANCELED, "interrupted again; the capture was discarded");
	if (!run->interrupted_ns) {
		run->interrupted_ns = now_ns;
		close_window(run);
		tell(run, "stopping, and keeping what was measured; interrupt again to discard it");
	}
	return 0;
}

static int on_command_exit(struct run *run)
{
	run->ptop.wake_fds[WAKE_COMMAND] = -1;
	run->command_left = !run->interrupted_ns;
	close_window(run);
	return 0;
}

static int on_frame(struct run *run, enum frame_type type, const union frame *frame, struct error *error)
{
	const struct collector_job *job = run->job;
	struct target_report *target = &run->transcript.target;
	int result = transcript_add(&run->transcript, type, frame, error);

	if (result < 0)
		return result;
	if (type == FRAME_TARGET && job->command) {
		const char *name = basename(job->command[0]);

		text_clean(target->workload, sizeof(target->workload), name, strlen(name));
		memcpy(target->executable, target->workload, sizeof(target->executable));
	}
	if (type == FRAME_STARTED)
		allow_time(run, job->request.duration_ms);
	if (type == FRAME_STARTED && job->command) {
		run->ptop.wake_fds[WAKE_COMMAND] = run->command.child.pidfd;
		result = command_release(&run->command, error);
	}
	if (result == 0 && job->observer.on_frame)
		job->observer.on_frame(job->observer.context, &run->transcript, type, frame);
	return result;
}

static int converse(struct run *run, struct error *error)
{
	struct capture_request request = run->job->request;
	union frame frame;

	if (run->job->command)
		request.pid = run->command.child.pid;

	int result = ptop_start(&run->ptop, run->job->ptop_path, FRAME_CAPTURE, &request, error);

	run->ptop.wake_fds[WAKE_STOP] = run->job->stop_fd;
	allow_time(run, request.warmup_ms);
	while (result == 0) {
		int event = ptop_next(&run->ptop, transcript_allowed(&run->transcript), &frame, error);

		if (event < 0 || event == PTOP_SUCCEEDED)
			return MIN(event, 0);
		if (event == PTOP_WOKEN + WAKE_STOP)
			result = on_interrupt(run, error);
		else if (event == PTOP_WOKEN + WAKE_COMMAND)
			result = on_command_exit(run);
		else
			result = on_frame(run, event, &frame, error);
	}
	return result;
}

/* Sees the command out, and returns its exit status as a shell gives it. */
static int settle_command(struct run *run, struct error *flaw)
{
	struct window_report *window = &run->transcript.window;
	const struct subprocess *child = &run->command.child;
	const char *name = run->transcript.target.workload;

	/* Only the measuring has ended: the command keeps the time that it was given. */
	if (!run->interrupted_ns && (window->ending == ENDED_BY_EXEC || window->ending == ENDED_BY_EXIT)) {
		command_wait(&run->command, run->job->stop_fd,
			     run->transcript.started_ns + run->job->request.duration_ms * NS_PER_MS);
		run->command_left = subprocess_has_ended(child);
	}
	if (!run->interrupted_ns && !subprocess_has_ended(child))
		tell(run, "the window has closed, so the command is ended with SIGTERM");
	command_end(&run->command);

	if (window->ending == ENDED_BY_EXEC)
		error_format(flaw, "%s ran a program that gains privileges, which cannot be followed", name);
	else if (run->command_left && child->status != 0)
		error_format(flaw, "%s %s", name, subprocess_fate(child));
	if (window->ending == ENDED_BY_STOP && run->command_left)
		window->ending = ENDED_BY_EXIT;
	else if (window->ending == ENDED_BY_EXIT && !run->command_left)
		window->ending = ENDED_BY_STOP;
	return WIFEXITED(child->status) ? WEXITSTATUS(child->status)
					: SHELL_SIGNAL_STATUS + WTERMSIG(child->status);
}

static void explain_early_end(const struct run *run, struct error *flaw)
{
	const struct transcript *transcript = &run->transcript;
	uint32_t ending = transcript->window.ending;

	if (ending == ENDED_BY_EXIT || ending == ENDED_BY_EXEC)
		error_format(flaw, "%s (pid %u) %s %.1f s into a window of %g s", transcript->target.workload,
			     transcript->target.pid,
			     ending == ENDED_BY_EXIT ? "exited" : "executed another program",
			     (double)transcript->window.duration_ns / NS_PER_SEC,
			     run->job->request.duration_ms / 1000.0);
}

static int assemble(struct run *run, struct collected *ret, struct error *error)
{
	const struct transcript *transcript = &run->transcript;
	auto_capture struct capture *capture = NULL;
	struct error flaw = {};
	int exit_status = -1;

	if (run->job->command)
		exit_status = settle_command(run, &flaw);
	else
		explain_early_end(run, &flaw);

	auto_json json_t *meta = manifest_new(run->job, transcript, exit_status, flaw.text);

	if (!meta)
		return error_set(error, -ENOMEM, "out of memory");

	int result = capture_new(*run->job->labels.version ? run->job->labels.version
							   : transcript->target.workload,
				 meta, &capture, error);

	for (int axis = 0; axis < AXIS_COUNT && result == 0; axis++)
		if (transcript->pprofs[axis].count)
			result = capture_add_pprof(capture, axis_names[axis], transcript->pprofs[axis].items,
						   transcript->pprofs[axis].count, error);
	if (result < 0)
		return error_set(error, result, "collector (ptop) sent a profile that cannot be read: %s",
				 error->text);
	*ret = (struct collected){ take_pointer(capture), flaw };
	return 0;
}

int collector_run(const struct collector_job *job, struct collected *ret, struct error *error)
{
	struct run run = { job, PTOP_UNSET, COMMAND_UNSET, { .requested_axes = job->request.axes } };
	int result =
		job->command ? command_fork(&run.command, job->command, job->keep_stdout_free, error) : 0;

	result = result ?: converse(&run, error);
	ptop_close(&run.ptop);
	result = result ?: assemble(&run, ret, error);
	command_end(&run.command);
	transcript_release(&run.transcript);
	return result;
}
