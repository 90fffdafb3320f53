/* The lane that looks at waiting threads. Its whole cost is its own CPU time, so it thins by looking less
 * often. */
#pragma once

#include "ptop/monitor/lane.h"

struct sweeper {
	uint32_t hz;
	pid_t pid;
	struct bpf_link *one_process, *all_processes;
};

/* A failure marks the probe. */
int sweeper_prepare(struct lane *lane, struct sweeper *sweeper, uint32_t hz);

/* The body of its thread, in place of lane_run(). */
void *sweeper_run(void *pointer);
