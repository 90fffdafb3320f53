/* One of the kernel's software events, on every CPU, with a probe on it. */
#pragma once

#include "ptop/monitor/probes.h"

struct counters {
	vec_of(int) fds;
};

/* They start switched off. A failure marks the probe. */
int counters_open(struct counters *counters, struct probes *probes, enum probe_id id, uint64_t event,
		  uint64_t period);
void counters_switch(const struct counters *counters, bool on);
void counters_close(struct counters *counters);
