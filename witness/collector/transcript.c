#include "witness/collector/transcript.h"

#include "witness/collector/ptop.h"

#define CHUNKS_MAX (AXIS_COUNT * PROTOCOL_PROFILE_MAX / KIB)
#define PROGRESS_BURST 1000 /* and one more for each millisecond of the window */

#define RESULT_FRAMES (WIRE_BIT(FRAME_PROFILE) | WIRE_BIT(FRAME_AXIS) | WIRE_BIT(FRAME_END))

uint32_t transcript_allowed(const struct transcript *transcript)
{
	static const uint32_t allowed[] = {
		[PHASE_SEARCHING] = WIRE_BIT(FRAME_TARGET),
		[PHASE_ATTACHING] = WIRE_BIT(FRAME_NOTE) | WIRE_BIT(FRAME_STARTED),
		[PHASE_MEASURING] = WIRE_BIT(FRAME_NOTE) | WIRE_BIT(FRAME_PROGRESS) | WIRE_BIT(FRAME_PROBE) |
				    WIRE_BIT(FRAME_GAUGES),
		[PHASE_REPORTING] = WIRE_BIT(FRAME_NOTE) | RESULT_FRAMES,
		[PHASE_ENDED] = 0,
	};

	return allowed[transcript->phase];
}

static int check_room(int result, struct error *error)
{
	return result < 0 ? error_set(error, result, "out of memory") : 0;
}

static int enter_axis(struct transcript *transcript, uint32_t axis, struct error *error)
{
	if (!(transcript->requested_axes & ~transcript->reported_axes & (1U << axis)))
		return ptop_misbehaved(error, "repeated an axis, or sent one that was not asked for");
	return 0;
}

static int add_chunk(struct transcript *transcript, const struct profile_chunk *chunk, struct error *error)
{
	struct buffer *pprof = &transcript->pprofs[chunk->axis];
	int result = enter_axis(transcript, chunk->axis, error);

	if (result < 0)
		return result;
	if (pprof->count + chunk->size > PROTOCOL_PROFILE_MAX)
		return ptop_misbehaved(error, "sent a profile of over 64 MiB");
	if (++transcript->chunk_count > CHUNKS_MAX)
		return ptop_misbehaved(error, "sent too many fragments");
	return check_room(buffer_append(pprof, chunk->bytes, chunk->size), error);
}

static int commit_axis(struct transcript *transcript, const struct axis_report *report, struct error *error)
{
	int result = enter_axis(transcript, report->axis, error);

	if (result < 0)
		return result;
	if ((report->state == AXIS_UNAVAILABLE) != (transcript->pprofs[report->axis].count == 0))
		return ptop_misbehaved(error, "gave an axis a state that its profile contradicts");
	transcript->axes[report->axis] = *report;
	transcript->reported_axes |= 1U << report->axis;
	return 0;
}

static int count_progress(struct transcript *transcript, struct error *error)
{
	uint64_t elapsed_ms = (clock_ns(CLOCK_MONOTONIC) - transcript->started_ns) / NS_PER_MS;

	if (++transcript->progress_count > PROGRESS_BURST + elapsed_ms)
		return ptop_misbehaved(error, "sent too many progress reports");
	return 0;
}

int transcript_add(struct transcript *transcript, enum frame_type type, const union frame *frame,
		   struct error *error)
{
	switch (type) {
	case FRAME_TARGET:
		transcript->target = frame->target;
		transcript->phase = PHASE_ATTACHING;
		return 0;
	case FRAME_PROBE:
		if (transcript->probes.count == TRANSCRIPT_PROBES_MAX)
			return ptop_misbehaved(error, "sent too many probes");
		return check_room(vec_push(&transcript->probes, frame->part), error);
	case FRAME_STARTED:
		transcript->started_ns = clock_ns(CLOCK_MONOTONIC);
		transcript->phase = PHASE_MEASURING;
		return 0;
	case FRAME_PROGRESS:
		return count_progress(transcript, error);
	case FRAME_NOTE:
		if (transcript->notes.count == PROTOCOL_NOTES_MAX)
			return ptop_misbehaved(error, "sent too many notes");
		return check_room(vec_push(&transcript->notes, frame->message), error);
	case FRAME_GAUGES:
		transcript->gauges = frame->gauges;
		transcript->phase = PHASE_REPORTING;
		return 0;
	case FRAME_PROFILE:
		return add_chunk(transcript, &frame->profile, error);
	case FRAME_AXIS:
		return commit_axis(transcript, &frame->axis, error);
	default:
		if (transcript->reported_axes != transcript->requested_axes)
			return ptop_misbehaved(error, "ended with an axis unfinished");
		transcript->window = frame->end;
		transcript->phase = PHASE_ENDED;
		return 0;
	}
}

void transcript_release(struct transcript *transcript)
{
	vec_free(&transcript->probes);
	vec_free(&transcript->notes);
	for (int axis = 0; axis < AXIS_COUNT; axis++)
		vec_free(&transcript->pprofs[axis]);
}
