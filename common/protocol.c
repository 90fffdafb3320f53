#include "common/protocol.h"

#include <stdio.h>

bool watch_request_has(const struct watch_request *request, const char *workload)
{
	char name[WORKLOAD_NAME_MAX + sizeof("//")];

	snprintf(name, sizeof(name), "/%s/", workload);
	return !strchr(workload, '/') && strstr(request->names, name);
}

static void capture_fields(struct wire *wire, struct capture_request *request)
{
	wire_u32(wire, &request->target_kind, TARGET_KIND_COUNT - 1);
	wire_u32(wire, &request->pid, INT32_MAX);
	wire_string(wire, request->workload, sizeof(request->workload));
	wire_string(wire, request->allowlist_path, sizeof(request->allowlist_path));
	wire_u32(wire, &request->warmup_ms, CAPTURE_WARMUP_SEC_MAX * 1000);
	wire_u32(wire, &request->duration_ms, CAPTURE_DURATION_SEC_MAX * 1000);
	wire_u32(wire, &request->hz, CAPTURE_HZ_MAX);
	wire_u32(wire, &request->axes, AXIS_ALL);
	wire_u32(wire, &request->budget_ppm, MILLION);
}

static void target_fields(struct wire *wire, struct target_report *target)
{
	wire_u32(wire, &target->pid, INT32_MAX);
	wire_u32(wire, &target->process_count, UINT32_MAX);
	wire_u64(wire, &target->start_ticks);
	wire_text(wire, target->workload, sizeof(target->workload));
	wire_text(wire, target->executable, sizeof(target->executable));
	wire_text(wire, target->matched_by, sizeof(target->matched_by));
}

static void watch_fields(struct wire *wire, struct watch_request *request)
{
	capture_fields(wire, &request->capture);
	wire_bool(wire, &request->is_sampling);
	wire_string(wire, request->names, sizeof(request->names));
}

void protocol_replica_fields(struct wire *wire, struct replica_report *replica)
{
	target_fields(wire, &replica->target);
	wire_u32(wire, &replica->live_pid, INT32_MAX);
	wire_u64(wire, &replica->start_unix_ns);
	wire_u64(wire, &replica->duration_ns);
	wire_bool(wire, &replica->captures_on_deploy);
	wire_u32(wire, &replica->version_file_crc, UINT32_MAX);
	wire_text(wire, replica->env, sizeof(replica->env));
	wire_text(wire, replica->version, sizeof(replica->version));
	wire_text(wire, replica->build_id, sizeof(replica->build_id));
	wire_text(wire, replica->container_id, sizeof(replica->container_id));
	wire_text(wire, replica->namespace, sizeof(replica->namespace));
	wire_text(wire, replica->pod, sizeof(replica->pod));
	wire_text(wire, replica->pod_uid, sizeof(replica->pod_uid));
}

static void part_fields(struct wire *wire, struct part_report *part)
{
	wire_text(wire, part->name, sizeof(part->name));
	wire_bool(wire, &part->ok);
	wire_text(wire, part->problem, sizeof(part->problem));
}

static void chunk_fields(struct wire *wire, struct profile_chunk *chunk)
{
	wire_u32(wire, &chunk->axis, AXIS_COUNT - 1);
	wire_bytes(wire, chunk->bytes, &chunk->size, sizeof(chunk->bytes));
}

void protocol_axis_fields(struct wire *wire, struct axis_report *axis)
{
	wire_u32(wire, &axis->axis, AXIS_COUNT - 1);
	wire_u32(wire, &axis->state, AXIS_STATE_COUNT - 1);
	wire_u64(wire, &axis->samples);
	wire_u64(wire, &axis->lost);
	wire_u64(wire, &axis->truncated);
	wire_u32(wire, &axis->coverage_ppm, MILLION);
	wire_u64(wire, &axis->effective_samples);
	wire_text(wire, axis->reason, sizeof(axis->reason));
}

static void reading_fields(struct wire *wire, struct gauge_reading *reading)
{
	wire_u64(wire, &reading->rss_bytes);
	wire_u64(wire, &reading->threads);
	wire_u64(wire, &reading->descriptors);
}

static void gauge_fields(struct wire *wire, struct gauge_report *gauges)
{
	wire_u64(wire, &gauges->cpu_ns);
	wire_u64(wire, &gauges->overhead_ns);
	reading_fields(wire, &gauges->first);
	reading_fields(wire, &gauges->last);
	wire_u64(wire, &gauges->rss_peak_bytes);
	wire_u64(wire, (uint64_t *)&gauges->rss_bytes_per_sec);
	wire_u32(wire, &gauges->readings, UINT32_MAX);
}

static void window_fields(struct wire *wire, struct window_report *window)
{
	wire_u32(wire, &window->ending, ENDED_COUNT - 1);
	wire_u64(wire, &window->start_unix_ns);
	wire_u64(wire, &window->duration_ns);
}

static void frame_fields(struct wire *wire, uint32_t type, void *body)
{
	switch (type) {
	case FRAME_CAPTURE:
	case FRAME_FIND:
		return capture_fields(wire, body);
	case FRAME_TARGET:
		return target_fields(wire, body);
	case FRAME_PROBE:
	case FRAME_CHECKED:
		return part_fields(wire, body);
	case FRAME_PROGRESS:
		return wire_u64(wire, body);
	case FRAME_NOTE:
	case FRAME_FAILED:
		return wire_text(wire, body, ERROR_TEXT_MAX);
	case FRAME_PROFILE:
		return chunk_fields(wire, body);
	case FRAME_AXIS:
		return protocol_axis_fields(wire, body);
	case FRAME_GAUGES:
		return gauge_fields(wire, body);
	case FRAME_WATCH:
		return watch_fields(wire, body);
	case FRAME_REPLICA:
		return protocol_replica_fields(wire, body);
	case FRAME_END:
		return window_fields(wire, body);
	}
}

static const struct wire_protocol protocol = { FRAME_TYPE_COUNT, 0, frame_fields };

int protocol_send(int socket, enum frame_type type, const void *body)
{
	return wire_send(socket, &protocol, type, body, -1);
}

int protocol_receive(int socket, uint32_t allowed, union frame *ret)
{
	return wire_receive(socket, &protocol, allowed, ret, NULL);
}
