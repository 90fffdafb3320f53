/* The probes by name, and which axes rest on each. */
#pragma once

#include "common/axis.h"
#include "common/base.h"

enum probe_id {
	PROBE_CPU_CLOCK,
	PROBE_SWEEP,
	PROBE_SYSCALL,
	PROBE_HEAP_CALL,
	PROBE_HEAP_RETURN,
	PROBE_PAGE_FAULT,
	PROBE_SIGNAL,
	PROBE_FORK,
	PROBE_EXEC,
	PROBE_SOCKET_STATE,
	PROBE_OPEN_SOCKETS,
	PROBE_RESET,
	PROBE_RETRANSMIT,
	PROBE_COUNT,
};

struct probe_entry {
	const char *name, *program;
	uint32_t vital_to; /* axes that are unavailable without it */
	uint32_t part_of;  /* axes that are partial without it */
	bool is_steady;	   /* a tracepoint that is cheap enough to stay attached */
};

extern const struct probe_entry catalog[PROBE_COUNT];
