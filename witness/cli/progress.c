#include "witness/cli/progress.h"

#include <inttypes.h>
#include <stdio.h>

#include "witness/cli/cli.h"

#define ERASE_LINE "\r\033[K"

void progress_erase(struct progress *progress)
{
	if (progress->is_drawn)
		fputs(ERASE_LINE, stderr);
	progress->is_drawn = false;
}

static void draw_warmup(struct progress *progress)
{
	if (!progress->redraws || !progress->request->warmup_ms)
		return;
	fprintf(stderr, ERASE_LINE "warming up for %g s", progress->request->warmup_ms / 1000.0);
	progress->is_drawn = true;
}

static void draw_window(struct progress *progress, const struct transcript *transcript, uint64_t samples)
{
	if (!progress->redraws)
		return;
	fprintf(stderr, ERASE_LINE "%" PRIu64 " of %g s, %" PRIu64 " samples; Ctrl-C keeps them",
		(clock_ns(CLOCK_MONOTONIC) - transcript->started_ns) / NS_PER_SEC,
		progress->request->duration_ms / 1000.0, samples);
	progress->is_drawn = true;
}

static void say(void *progress, const char *text)
{
	progress_erase(progress);
	log_line("%s", text);
}

static void announce(struct progress *progress, const struct transcript *transcript)
{
	const struct capture_request *request = progress->request;
	const struct target_report *target = &transcript->target;
	struct error line;

	error_format(&line, "capturing %s (pid %u", target->workload, target->pid);
	if (target->process_count > 1)
		error_format(&line, "%s and %u more", line.text, target->process_count - 1);
	if (request->target_kind == TARGET_COMMAND)
		error_format(&line, "%s) at %u Hz", line.text, request->hz);
	else
		error_format(&line, "%s) at %u Hz for %g s", line.text, request->hz,
			     request->duration_ms / 1000.0);
	say(progress, line.text);
	draw_window(progress, transcript, 0);
}

static void on_frame(void *progress, const struct transcript *transcript, enum frame_type type,
		     const union frame *frame)
{
	if (type == FRAME_TARGET) {
		draw_warmup(progress);
	} else if (type == FRAME_STARTED) {
		announce(progress, transcript);
	} else if (type == FRAME_PROGRESS) {
		draw_window(progress, transcript, frame->samples_so_far);
	} else if (type == FRAME_NOTE) {
		say(progress, frame->message.text);
	}
}

struct collector_observer progress_start(struct progress *progress, const struct capture_request *request)
{
	/* A command writes to the same terminal, and redrawing would erase its output. */
	*progress =
		(struct progress){ request, isatty(STDERR_FILENO) && request->target_kind != TARGET_COMMAND };
	return (struct collector_observer){ on_frame, say, progress };
}
