/* The kernel's own figures for the target: CPU time, memory, threads and descriptors. */
#pragma once

#include "ptop/monitor/probes.h"

struct gauges {
	struct probes *probes;
	struct gauge_report report;
	uint64_t started_ns, due_ns, cpu_at_start_ns;
	double sum_t, sum_rss, sum_tt, sum_t_rss; /* for the least-squares slope */
};

void gauges_start(struct gauges *gauges, struct probes *probes);

/* Takes a reading if one is due. They are spaced out so that many processes cost no more than one. */
void gauges_update(struct gauges *gauges);

struct gauge_report gauges_finish(struct gauges *gauges);
