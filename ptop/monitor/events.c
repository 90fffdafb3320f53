#include "ptop/monitor/events.h"

#include <bpf/libbpf.h>
#include <linux/perf_event.h>
#include <stdio.h>
#include <sys/sysmacros.h>

#include "ptop/monitor/privilege.h"

#define BUFFER_BYTES_PER_CPU (64 * KIB)

/* The start of PERF_RECORD_MMAP2, and of PERF_RECORD_COMM with its name at `start`. Both end in their time.
 */
struct mmap_record {
	struct perf_event_header header;
	uint32_t pid, tid;
	uint64_t start, size, file_offset;
	uint32_t major, minor;
	uint64_t inode, generation;
	uint32_t protection, flags;
	char path[];
};

struct events {
	struct probes *probes;
	struct ring_buffer *members;
	struct perf_buffer *mappings;
	vec_of(struct event) pending; /* each owns its path */
	uint64_t lost_member_records;
	bool lost;
};

static void keep(struct events *events, const struct event *event)
{
	if (vec_push(&events->pending, *event) == 0)
		return;
	free((char *)event->mapping.path);
	events->lost = true;
}

static int on_member_record(void *context, void *bytes, size_t size)
{
	const struct member_record *record = bytes;

	(void)size;
	keep(context, &(struct event){ record->time_ns, EVENT_MEMBER, record->pid, *record });
	return 0;
}

static enum bpf_perf_event_ret on_perf_record(void *context, int cpu, struct perf_event_header *header)
{
	struct events *events = context;
	const struct mmap_record *record = (const void *)header;
	struct event event = { .pid = record->pid };

	(void)cpu;
	memcpy(&event.time_ns, (char *)header + header->size - sizeof(event.time_ns), sizeof(event.time_ns));
	if (header->type == PERF_RECORD_LOST) {
		events->lost = true;
	} else if (header->type == PERF_RECORD_COMM && (header->misc & PERF_RECORD_MISC_COMM_EXEC)) {
		event.kind = EVENT_EXEC_BEGAN;
		snprintf(event.comm, sizeof(event.comm), "%s", (const char *)&record->start);
		keep(events, &event);
	} else if (header->type == PERF_RECORD_MMAP2) {
		event.kind = EVENT_MAPPED;
		event.mapping =
			(struct process_mapping){ record->start,       record->start + record->size,
						  record->file_offset, makedev(record->major, record->minor),
						  record->inode,       strdup(record->path) };
		event.mapping.seen_unix_ns =
			clock_ns(CLOCK_REALTIME) - (clock_ns(CLOCK_MONOTONIC) - event.time_ns);
		if (event.mapping.path)
			keep(events, &event);
		else
			events->lost = true;
	}
	return LIBBPF_PERF_EVENT_CONT;
}

static int open_sources(struct events *events)
{
	with_capabilities(CAPS_TO_OPEN_EVENTS);
	struct perf_event_attr tracker = {
		.type = PERF_TYPE_SOFTWARE,
		.size = sizeof(tracker),
		.config = PERF_COUNT_SW_DUMMY,
		.mmap = 1,
		.mmap2 = 1,
		.comm = 1,
		.comm_exec = 1,
		.sample_id_all = 1,
		.sample_type = PERF_SAMPLE_TIME,
		.use_clockid = 1,
		.clockid = CLOCK_MONOTONIC, /* as the probes use */
		.watermark = 1,
		.wakeup_watermark = BUFFER_BYTES_PER_CPU / 4,
	};

	events->members =
		ring_buffer__new(probes_member_ring(events->probes), on_member_record, events, NULL);
	if (!events->members)
		return -errno;
	events->mappings = perf_buffer__new_raw(probes_mapping_events(events->probes),
						BUFFER_BYTES_PER_CPU / getpagesize(), &tracker,
						on_perf_record, events, NULL);
	return events->mappings ? 0 : -errno;
}

int events_open(struct probes *probes, struct events **ret, struct error *error)
{
	struct events *events = calloc(1, sizeof(*events));

	if (!events)
		return error_set(error, -ENOMEM, "out of memory");
	events->probes = probes;

	int result = open_sources(events);

	if (result < 0) {
		events_free(events);
		return error_set(
			error, result,
			"cannot watch for new mappings (%s), so nothing can be captured: allow perf_event_open in the seccomp filter and security policy",
			strerror(-result));
	}
	*ret = events;
	return 0;
}

static void forget_first(struct events *events, size_t count)
{
	if (count == 0)
		return;
	for (size_t i = 0; i < count; i++)
		free((char *)events->pending.items[i].mapping.path);
	events->pending.count -= count;
	memmove(events->pending.items, events->pending.items + count,
		events->pending.count * sizeof(struct event));
}

void events_free(struct events *events)
{
	if (!events)
		return;
	ring_buffer__free(events->members);
	perf_buffer__free(events->mappings);
	forget_first(events, events->pending.count);
	vec_free(&events->pending);
	free(events);
}

void events_fds(const struct events *events, int fds[EVENTS_FD_COUNT])
{
	fds[0] = probes_member_ring(events->probes);
	fds[1] = perf_buffer__epoll_fd(events->mappings);
}

static void collect(struct events *events)
{
	ring_buffer__consume(events->members);
	perf_buffer__consume(events->mappings);
}

static int compare_times(const void *a, const void *b)
{
	return compare_numbers(((const struct event *)a)->time_ns, ((const struct event *)b)->time_ns);
}

int events_drain(struct events *events, uint64_t *time_ns,
		 int (*handle)(void *context, const struct event *event), void *context)
{
	size_t handled = 0;
	int result = 0;

	/* The cause of an event may be in a buffer that was read before it was written, so read them twice.
	 */
	collect(events);
	vec_for_each(event, &events->pending)
		*time_ns = MAX(*time_ns, event->time_ns);
	collect(events);
	vec_sort(&events->pending, compare_times);
	while (result >= 0 && handled < events->pending.count &&
	       events->pending.items[handled].time_ns <= *time_ns)
		result = handle(context, &events->pending.items[handled++]);
	forget_first(events, handled);
	return result;
}

bool events_were_lost(struct events *events)
{
	uint64_t lost_member_records = events->probes->shared->lost_member_records;
	bool lost = events->lost || lost_member_records != events->lost_member_records;

	events->lost = false;
	events->lost_member_records = lost_member_records;
	return lost;
}
