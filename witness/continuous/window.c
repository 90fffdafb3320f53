#include "witness/continuous/window.h"

#include "witness/collector/ptop.h"

#define WINDOW_SIZE_MAX (256 * MIB)
/* So that empty fragments count too. */
#define FRAGMENT_COST 64

uint32_t window_allowed(const struct window *window)
{
	return WIRE_BIT(FRAME_NOTE) | WIRE_BIT(FRAME_REPLICA) | WIRE_BIT(FRAME_END) |
	       (window->replicas.count ? WIRE_BIT(FRAME_PROFILE) | WIRE_BIT(FRAME_AXIS) : 0);
}

static int add_replica(struct window *window, const struct replica_report *report, struct error *error)
{
	const struct watch_request *request = window->request;

	if (window->replicas.count == WATCH_REPLICAS_MAX ||
	    !watch_request_has(request, report->target.workload))
		return ptop_misbehaved(error, "sent too many replicas, or one that was not asked for");
	if (vec_push(&window->replicas,
		     (struct window_replica){ *report,
					      { request->is_sampling ? request->capture.axes : 0 } }) < 0)
		return error_set(error, -ENOMEM, "out of memory");
	return 0;
}

int window_add(struct window *window, enum frame_type type, const union frame *frame, struct error *error)
{
	if (type == FRAME_NOTE)
		return ++window->notes > PROTOCOL_NOTES_MAX ? ptop_misbehaved(error, "sent too many notes")
							    : 0;
	if (type == FRAME_REPLICA)
		return add_replica(window, &frame->replica, error);
	if (type == FRAME_PROFILE && (window->size += frame->profile.size + FRAGMENT_COST) > WINDOW_SIZE_MAX)
		return ptop_misbehaved(error, "sent over 256 MiB for one window");
	if (type != FRAME_END)
		return transcript_add(&window->replicas.items[window->replicas.count - 1].transcript, type,
				      frame, error);
	vec_for_each(replica, &window->replicas)
		if (transcript_add(&replica->transcript, type, frame, error) < 0)
			return -EPROTO;
	return 0;
}

void window_clear(struct window *window)
{
	vec_for_each(replica, &window->replicas)
		transcript_release(&replica->transcript);
	vec_free(&window->replicas);
	window->size = window->notes = 0;
}
