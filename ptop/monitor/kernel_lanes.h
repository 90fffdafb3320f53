/* The lanes whose probes are in the kernel: syscalls, page faults and signals. */
#pragma once

#include "ptop/monitor/counters.h"
#include "ptop/monitor/lane.h"

struct kernel_lane {
	struct bpf_link *link;
	struct counters counters;
	bool is_counting;
};

/* Measures what a hit costs, on this process, and leaves the probe on. A failure marks the probe. */
int kernel_lane_prepare(struct lane *lane, struct kernel_lane *state);
void kernel_lane_close(struct kernel_lane *state);
