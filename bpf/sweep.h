/* Looks at the threads that are not running, at random moments. The target executes nothing for it. */
#pragma once

#include "bpf/gate.h"
#include "bpf/snapshot.h"
#include "bpf/thinning.h"

/* By thread: the switch count at its last snapshot. While that stands, so does its stack. */
struct {
	__uint(type, BPF_MAP_TYPE_TASK_STORAGE);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, int);
	__type(value, __u64);
} last_seen SEC(".maps");

/* Such a thread is waiting only because it is being looked at. */
static __always_inline bool was_displaced_by_us(struct task_struct *task)
{
	return task->__state == TASK_RUNNING && task->thread_info.cpu == bpf_get_smp_processor_id() &&
	       task->sched_info.last_queued >= bpf_get_current_task_btf()->sched_info.last_arrival;
}

SEC("iter.s/task")
int on_sweep(struct bpf_iter__task *context)
{
	struct task_struct *task = context->task;

	if (!task || is_on_cpu(task) || (task->flags & PF_EXITING))
		return 0;

	struct sample_record header = {
		.pid = counted_process(task),
		.source = SOURCE_WAIT,
		.weight = gates[LANE_SWEEP].weight,
		.draw = gates[LANE_SWEEP].draw,
		.token = task->pid,
	};

	if (!header.pid || was_displaced_by_us(task))
		return 0;

	__u64 *seen = bpf_task_storage_get(&last_seen, task, NULL, BPF_LOCAL_STORAGE_GET_F_CREATE);
	struct member *member = bpf_map_lookup_elem(&members, &header.pid);
	/* A new recipe copies more, so it counts as a move. */
	__u64 switches = switch_count(task) + 1 + (member ? member->recipe_changes : 0);

	if (seen && *seen == switches) {
		submit_sequel(&header);
		return 0;
	}
	header.detail = arch_syscall_number((struct pt_regs *)bpf_task_pt_regs(task));
	header.weight = thin(SOURCE_WAIT, header.weight);
	if (header.weight && submit_snapshot(NULL, task, &header) && seen)
		*seen = switches;
	return 0;
}
