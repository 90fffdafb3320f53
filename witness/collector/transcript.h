/* What ptop has said during one capture. It accepts frames only in order, and only so many. */
#pragma once

#include "common/protocol.h"

#define TRANSCRIPT_PROBES_MAX 256

enum transcript_phase {
	PHASE_SEARCHING,
	PHASE_ATTACHING,
	PHASE_MEASURING,
	PHASE_REPORTING,
	PHASE_ENDED,
};

/* Zero it, and set `requested_axes`. */
struct transcript {
	uint32_t requested_axes, reported_axes;
	enum transcript_phase phase;
	uint64_t started_ns; /* on CLOCK_MONOTONIC */
	size_t progress_count, chunk_count;

	struct target_report target;
	vec_of(struct part_report) probes;
	vec_of(struct error) notes;
	struct axis_report axes[AXIS_COUNT];
	struct buffer pprofs[AXIS_COUNT];
	struct gauge_report gauges;
	struct window_report window;
};

/* A bit for each type of frame that may come next. */
uint32_t transcript_allowed(const struct transcript *transcript);

/* `type` must be allowed. */
int transcript_add(struct transcript *transcript, enum frame_type type, const union frame *frame,
		   struct error *error);
void transcript_release(struct transcript *transcript);
