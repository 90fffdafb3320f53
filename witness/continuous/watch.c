#include "witness/continuous/watch.h"

#include "witness/collector/ptop.h"

/* ptop gives up first, and says why. */
#define PATIENCE_NS ((PROTOCOL_FINISH_SEC + PROTOCOL_WRITE_SEC) * NS_PER_SEC)
#define STOPPING_NS (10 * NS_PER_SEC)

struct conversation {
	struct watch *watch;
	struct ptop ptop;
	struct window window;
	bool is_stopping;
};

static void enter(struct watch *watch, enum watch_state state)
{
	watch->state = state;
	thread_wake(watch->owner);
}

static void allow_a_window(struct conversation *talk)
{
	if (!talk->is_stopping)
		talk->ptop.deadline_ns = clock_ns(CLOCK_MONOTONIC) +
					 talk->watch->request.capture.duration_ms * NS_PER_MS + PATIENCE_NS;
}

static uint32_t allowed_frames(const struct conversation *talk)
{
	if (!talk->watch->has_met_targets)
		return WIRE_BIT(FRAME_WATCHING);
	if (talk->watch->state == WATCH_STARTING)
		return WIRE_BIT(FRAME_NOTE) | WIRE_BIT(FRAME_STARTED);
	return window_allowed(&talk->window) | WIRE_BIT(FRAME_WORN);
}

static int on_frame(struct conversation *talk, enum frame_type type, const union frame *frame,
		    struct error *error)
{
	struct watch *watch = talk->watch;

	if (type == FRAME_WATCHING)
		watch->has_met_targets = true;
	else if (type == FRAME_STARTED || type == FRAME_WORN)
		enter(watch, type == FRAME_STARTED ? WATCH_RUNNING : WATCH_WORN);
	else if (window_add(&talk->window, type, frame, error) < 0)
		return -EPROTO;
	if (type == FRAME_NOTE)
		clerk_take_note(watch->clerk, frame->message.text);
	if (type == FRAME_END) {
		clerk_take_window(watch->clerk, &talk->window);
		window_clear(&talk->window);
		watch->windows++;
		allow_a_window(talk);
	}
	return 0;
}

static void begin_stopping(struct conversation *talk)
{
	talk->is_stopping = true;
	talk->ptop.wake_fds[0] = -1;
	talk->ptop.deadline_ns = clock_ns(CLOCK_MONOTONIC) + STOPPING_NS;
	/* If this fails ptop has gone, which the next read explains. */
	protocol_send(talk->ptop.socket, FRAME_STOP, NULL);
}

static int converse(struct conversation *talk, struct error *error)
{
	struct watch *watch = talk->watch;
	int result = ptop_start(&talk->ptop, watch->ptop_path, FRAME_WATCH, &watch->request, error);
	union frame frame;

	talk->ptop.wake_fds[0] = watch->thread.stop_fd;
	allow_a_window(talk);
	while (result == 0) {
		int event = ptop_next(&talk->ptop, allowed_frames(talk), &frame, error);

		if (event == PTOP_SUCCEEDED && !talk->is_stopping)
			return ptop_misbehaved(error, "ended though it was not stopped");
		if (event < 0 || event == PTOP_SUCCEEDED ||
		    (event == PTOP_WOKEN && watch->state == WATCH_STARTING))
			return MIN(event, 0);
		if (event == PTOP_WOKEN)
			begin_stopping(talk);
		else
			result = on_frame(talk, event, &frame, error);
	}
	return result;
}

static void *run(void *pointer)
{
	struct watch *watch = pointer;
	struct conversation talk = { watch, PTOP_UNSET, { &watch->request } };
	struct error error;

	if (converse(&talk, &error) < 0)
		watch->failure = error;
	ptop_close(&talk.ptop);
	window_clear(&talk.window);
	enter(watch, WATCH_ENDED);
	return NULL;
}

void watch_start(struct watch *watch)
{
	if (thread_start(&watch->thread, run, watch, &watch->failure) < 0)
		enter(watch, WATCH_ENDED);
}
