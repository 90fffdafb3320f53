/* The kinds of behaviour that a capture measures. Each becomes one pprof. */
#pragma once

enum axis {
	AXIS_CPU,
	AXIS_OFFCPU,
	AXIS_LOCK,
	AXIS_ALLOC,
	AXIS_INUSE,
	AXIS_SYSCALL,
	AXIS_IO,
	AXIS_FAULT,
	AXIS_EVENT,
	AXIS_COUNT,
};

#define AXIS_BIT(axis) (1U << (axis))
#define AXIS_ALL ((1U << AXIS_COUNT) - 1)

enum axis_state {
	AXIS_COMPLETE,
	AXIS_PARTIAL, /* one of its probes is missing, or over 1% of its samples were lost */
	AXIS_UNAVAILABLE,
	AXIS_STATE_COUNT,
};

/*
 * On every axis but cpu, this numeric label, from 1 to BATCH_COUNT, splits the samples into batches that
 * were drawn independently. The spread of any sum across the batches gives its standard error.
 */
#define LABEL_BATCH "batch"
#define BATCH_COUNT 17
#define LABEL_THREAD_NAME "thread_name"
#define LABEL_TRACE_ID "trace_id" /* both ids are in lower-case hex */
#define LABEL_SPAN_ID "span_id"
#define TRACE_ID_DIGITS 32
#define SPAN_ID_DIGITS 16
#define LABEL_ERRNO "errno" /* on a syscall that failed, such as "ENOENT" */

extern const char *const axis_names[AXIS_COUNT];
extern const char *const axis_state_names[AXIS_STATE_COUNT];

/* The axis of that name, or -ENOENT. */
int axis_from_name(const char *name);
