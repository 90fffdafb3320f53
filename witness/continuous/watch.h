/* One run of ptop in continuous mode, on a thread of its own, since ptop dies with the thread that starts it.
 */
#pragma once

#include "witness/continuous/clerk.h"

enum watch_state {
	WATCH_STARTING,
	WATCH_RUNNING,
	WATCH_WORN, /* it still runs, and asks to be replaced */
	WATCH_ENDED,
};

/* Set the first four in a zeroed one. */
struct watch {
	const char *ptop_path;
	struct clerk *clerk;
	const struct thread *owner; /* is woken when the state changes */
	struct watch_request request;

	struct thread thread;
	_Atomic enum watch_state state;
	/* These are for when it has ended. */
	struct error failure; /* empty if it was stopped */
	bool has_met_targets;
	uint64_t windows;
};

/* If it cannot even start, it has ended with a failure. thread_stop() commits its open window and ends it. */
void watch_start(struct watch *watch);
