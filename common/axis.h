/* The kinds of behaviour that a capture measures. Each becomes one pprof. */
#pragma once

enum axis {
	AXIS_CPU,
	AXIS_COUNT,
};

#define AXIS_ALL ((1U << AXIS_COUNT) - 1)

enum axis_state {
	AXIS_COMPLETE,
	AXIS_PARTIAL, /* one of its probes is missing, or over 1% of its samples were lost */
	AXIS_UNAVAILABLE,
	AXIS_STATE_COUNT,
};

extern const char *const axis_names[AXIS_COUNT];
extern const char *const axis_state_names[AXIS_STATE_COUNT];

/* The axis of that name, or -ENOENT. */
int axis_from_name(const char *name);
