/* What ptop has said of one window. It accepts frames only in order, and only so many. */
#pragma once

#include "witness/collector/transcript.h"

struct window_replica {
	struct replica_report report;
	struct transcript transcript;
};

/* Zero it, and set `request`. */
struct window {
	const struct watch_request *request;
	vec_of(struct window_replica) replicas;
	size_t size, notes;
};

/* A bit for each type of frame that may come next. */
uint32_t window_allowed(const struct window *window);

/* `type` must be allowed. After END, the window is whole. */
int window_add(struct window *window, enum frame_type type, const union frame *frame, struct error *error);

/* Leaves it ready for the next. */
void window_clear(struct window *window);
