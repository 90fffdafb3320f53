#include "witness/agent/finder.h"

#include "witness/collector/ptop.h"

#define FIND_NS (10 * NS_PER_SEC)

int finder_ask(const char *ptop_path, const struct capture_request *request, int stop_fd, struct error *error)
{
	auto_release(ptop_close) struct ptop ptop = PTOP_UNSET;
	uint32_t allowed = WIRE_BIT(FRAME_TARGET) | WIRE_BIT(FRAME_END);
	int event = ptop_start(&ptop, ptop_path, FRAME_FIND, request, error);
	union frame frame;

	ptop.wake_fds[0] = stop_fd;
	ptop.deadline_ns = clock_ns(CLOCK_MONOTONIC) + FIND_NS;
	while (event >= 0) {
		event = ptop_next(&ptop, allowed, &frame, error);
		if (event == FRAME_TARGET)
			allowed = WIRE_BIT(FRAME_END);
		else if (event == PTOP_SUCCEEDED)
			return !(allowed & WIRE_BIT(FRAME_TARGET));
		else if (event == PTOP_WOKEN)
			return error_set(error, -ECANCELED, "the agent is stopping");
	}
	return event;
}
