#include "ptop/channel.h"

#include <stdarg.h>
#include <stdio.h>

void axis_degrade(struct axis_report *report, enum axis_state state, const char *format, ...)
{
	va_list arguments;

	if (report->state >= state)
		return;
	report->state = state;
	va_start(arguments, format);
	vsnprintf(report->reason, sizeof(report->reason), format, arguments);
	va_end(arguments);
}

static void ring_fields(struct wire *wire, struct ring_settings *ring)
{
	wire_u32(wire, &ring->axes, AXIS_ALL);
	wire_u64(wire, &ring->period_ns);
	wire_bool(wire, &ring->has_replicas);
	wire_u32(wire, &ring->batch_ms, INT32_MAX);
}

static void change_fields(struct wire *wire, struct space_change *change)
{
	wire_u64(wire, &change->time_ns);
	wire_u32(wire, &change->kind, SPACE_CHANGE_COUNT - 1);
	wire_u32(wire, &change->pid, INT32_MAX);
	wire_u32(wire, &change->parent, INT32_MAX);
	wire_u32(wire, &change->file, UINT32_MAX);
	wire_u64(wire, &change->start);
	wire_u64(wire, &change->end);
	wire_u64(wire, &change->file_offset);
	wire_u32(wire, &change->replica, INT32_MAX);
}

static void path_fields(struct wire *wire, struct file_path *file)
{
	wire_u32(wire, &file->file, INT32_MAX);
	wire_string(wire, file->path, sizeof(file->path));
}

static void totals_fields(struct wire *wire, struct window_totals *totals)
{
	wire_u64(wire, &totals->start_unix_ns);
	wire_u64(wire, &totals->duration_ns);
}

static void replica_fields(struct wire *wire, struct numbered_replica *replica)
{
	wire_u32(wire, &replica->number, INT32_MAX);
	protocol_replica_fields(wire, &replica->report);
}

static void labels_fields(struct wire *wire, struct replica_labels *labels)
{
	wire_u32(wire, &labels->replica, INT32_MAX);
	wire_u32(wire, &labels->names.count, LABEL_NAMES_MAX);
	for (size_t i = 0; i < MIN(labels->names.count, LABEL_NAMES_MAX); i++)
		wire_string(wire, labels->names.keys[i], sizeof(labels->names.keys[i]));
}

static void allocator_fields(struct wire *wire, struct allocator *allocator)
{
	wire_u32(wire, &allocator->file, INT32_MAX);
	wire_u32(wire, &allocator->count, ALLOCATOR_FUNCTIONS_MAX);
	for (size_t i = 0; i < MIN(allocator->count, ALLOCATOR_FUNCTIONS_MAX); i++) {
		wire_u64(wire, &allocator->functions[i].file_offset);
		wire_u32(wire, &allocator->functions[i].role, UINT8_MAX);
		wire_bool(wire, &allocator->functions[i].is_stepped);
	}
}

static void memory_fields(struct wire *wire, struct memory_answer *answer)
{
	wire_u32(wire, &answer->pid, INT32_MAX);
	wire_u32(wire, &answer->error, UINT8_MAX);
}

static void name_fields(struct wire *wire, struct process_name *name)
{
	wire_u32(wire, &name->pid, INT32_MAX);
	wire_u64(wire, &name->born_ns);
}

/* A recipe has no padding, and any bytes are one: the monitor judges it as a whole. */
static void recipe_fields(struct wire *wire, struct recipe_order *order)
{
	name_fields(wire, &order->process);
	wire_u32(wire, &order->slot, RECIPE_SLOT_COUNT - 1);
	for (size_t i = 0; i < sizeof(order->recipe) / sizeof(uint64_t); i++)
		wire_u64(wire, (uint64_t *)&order->recipe + i);
}

static void message_fields(struct wire *wire, uint32_t type, void *body)
{
	switch (type) {
	case CHANNEL_FILE:
	case CHANNEL_MISSING_FILE:
	case CHANNEL_OPEN:
		return path_fields(wire, body);
	case CHANNEL_CHANGE:
		return change_fields(wire, body);
	case CHANNEL_LABELS:
		return labels_fields(wire, body);
	case CHANNEL_SYNC:
	case CHANNEL_SYNCED:
		return wire_u64(wire, body);
	case CHANNEL_RING:
		return ring_fields(wire, body);
	case CHANNEL_ALLOCATOR:
		return allocator_fields(wire, body);
	case CHANNEL_GO_PROCESS:
		return wire_u32(wire, body, INT32_MAX);
	case CHANNEL_MEMORY:
	case CHANNEL_NO_MEMORY:
	case CHANNEL_LENT:
	case CHANNEL_NOT_LENT:
		return memory_fields(wire, body);
	case CHANNEL_BORROW:
	case CHANNEL_BORROW_CODE_FILE:
		return name_fields(wire, body);
	case CHANNEL_RECIPE:
		return recipe_fields(wire, body);
	case CHANNEL_AXIS:
		return protocol_axis_fields(wire, body);
	case CHANNEL_REPLICA:
		return replica_fields(wire, body);
	case CHANNEL_FINISH:
		return totals_fields(wire, body);
	case CHANNEL_FAILED:
		return wire_text(wire, body, ERROR_TEXT_MAX);
	}
}

static const struct wire_protocol protocol = {
	.type_count = CHANNEL_TYPE_COUNT,
	.types_with_fd = WIRE_BIT(CHANNEL_RING) | WIRE_BIT(CHANNEL_FILE) | WIRE_BIT(CHANNEL_SIDE_FILE) |
			 WIRE_BIT(CHANNEL_MEMORY) | WIRE_BIT(CHANNEL_LENT),
	.fields = message_fields,
};

int channel_send(int socket, enum channel_type type, const void *body, int fd)
{
	return wire_send(socket, &protocol, type, body, fd);
}

int channel_receive(int socket, uint32_t allowed, union channel_message *ret, int *ret_fd)
{
	return wire_receive(socket, &protocol, allowed, ret, ret_fd);
}
