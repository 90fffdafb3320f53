#include "common/axis.h"

#include "common/base.h"

const char *const axis_names[AXIS_COUNT] = {
	[AXIS_CPU] = "cpu",	[AXIS_OFFCPU] = "offcpu", [AXIS_LOCK] = "lock",
	[AXIS_ALLOC] = "alloc", [AXIS_INUSE] = "inuse",	  [AXIS_SYSCALL] = "syscall",
	[AXIS_IO] = "io",	[AXIS_FAULT] = "fault",	  [AXIS_EVENT] = "event",
};

const char *const axis_state_names[AXIS_STATE_COUNT] = {
	[AXIS_COMPLETE] = "complete",
	[AXIS_PARTIAL] = "partial",
	[AXIS_UNAVAILABLE] = "unavailable",
};

int axis_from_name(const char *name)
{
	for (int axis = 0; axis < AXIS_COUNT; axis++)
		if (equals(name, axis_names[axis]))
			return axis;
	return -ENOENT;
}
