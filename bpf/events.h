/* Signals, forks and execs. */
#pragma once

#include "bpf/gate.h"
#include "bpf/snapshot.h"
#include "bpf/thinning.h"

/* The tracepoints that stay attached cost about this, on any process. Each comes with far dearer work. */
#define STEADY_HIT_COST_NS 60
#define SIGKILL 9

__u64 steady_cost_ns;

SEC("tp_btf/signal_deliver")
int on_signal(__u64 *arguments)
{
	struct sample_record header = { .source = SOURCE_SIGNAL, .detail = arguments[0] };

	/* A process that exits ends its other threads with SIGKILL. */
	if (header.detail != SIGKILL && gate_admits(LANE_SIGNAL, gates[LANE_SIGNAL].hit_cost_ns, &header) &&
	    (header.weight = thin(SOURCE_SIGNAL, header.weight)))
		submit_snapshot(NULL, NULL, &header);
	return 0;
}

static __always_inline struct sample_record event_header(enum behaviour_event event, __u32 pid, __u64 token)
{
	steady_cost_ns += STEADY_HIT_COST_NS;
	return (struct sample_record){
		.pid = pid, .source = SOURCE_EVENT, .event = event, .weight = WEIGHT_ONE, .token = token
	};
}

SEC("tp_btf/sched_process_fork")
int on_fork_event(__u64 *arguments)
{
	struct task_struct *child = (void *)arguments[1];
	struct sample_record header =
		event_header(BEHAVIOUR_FORK, counted_process((void *)arguments[0]), process_id(child));

	if (header.pid && child->pid == child->tgid && (header.weight = thin(SOURCE_EVENT, header.weight)))
		submit_snapshot(NULL, NULL, &header);
	return 0;
}

/* By now the old stack is gone, so the worker uses that of the fork. This is attached ahead of on_exec. */
SEC("tp_btf/sched_process_exec")
int on_exec_event(__u64 *arguments)
{
	__u32 pid = counted_process((void *)arguments[0]);
	struct sample_record header = event_header(BEHAVIOUR_EXEC, pid, pid);

	if (pid)
		submit_sequel(&header);
	return 0;
}
