/* A probe that can be hot counts only while its gate is open, and keeps account of what it costs. */
#pragma once

#include "bpf/members.h"

#define FULLY_RUNNABLE 1024

struct gate gates[LANE_COUNT];
struct meter meters[METERS_MAX][LANE_COUNT];

/* Fills in the pid, weight and draw, and returns whether this hit on the current thread counts. */
static __always_inline bool gate_admits(enum lane_id lane, __u32 cost_ns, struct sample_record *header)
{
	struct meter *meter = &meters[bpf_get_smp_processor_id() % METERS_MAX][lane];
	struct task_struct *task = bpf_get_current_task_btf();
	struct gate *gate = &gates[lane];
	__u64 width_ns = gate->width_ns;

	meter->cost_ns += cost_ns;
	header->weight = gate->weight;
	header->draw = gate->draw;
	if (meter->draw != header->draw)
		meter->draw = header->draw, meter->delay_ns = 0;
	if (!header->weight ||
	    (width_ns && bpf_ktime_get_ns() - gate->start_ns >= width_ns + meter->delay_ns))
		return false;
	meter->gated_cost_ns += cost_ns;
	header->pid = counted_process(task);
	if (!header->pid || !width_ns)
		return header->pid;

	/*
	 * A hit holds back a thread that never rests, so the burst runs on until it has covered as much work
	 * as its width would have unprobed. A thread with time to spare catches up instead.
	 */
	if (meter->delay_ns < (BURST_STRETCH_MAX - 1) * width_ns)
		meter->delay_ns += cost_ns * task->se.avg.runnable_avg / FULLY_RUNNABLE;
	if (task->se.avg.runnable_avg > task->se.avg.util_avg + FULLY_RUNNABLE / 4)
		gate->was_crowded = true;
	if (meter->delay_ns > gate->delay_ns)
		gate->delay_ns = meter->delay_ns;
	return true;
}

/* Taking a stack holds the thread back too. */
static __always_inline void gate_allow_for_snapshot(enum lane_id lane, const struct sample_record *header)
{
	meters[bpf_get_smp_processor_id() % METERS_MAX][lane].delay_ns +=
		bpf_ktime_get_ns() - header->time_ns;
}
