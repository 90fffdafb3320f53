/* Which processes are counted. This follows forks, execs and exits as they happen, so no stranger is sampled.
 */
#pragma once

#include "bpf/kernel.h"
#include "bpf/record.h"

#define PID_LEVELS_MAX 33

const volatile __u32 pid_namespace_inode; /* of ptop's, or 0 when that is the initial one */
const volatile bool follow_privileged;

bool window_open;
__u32 rehearsing_pid; /* before the window, ptop times each probe on itself */
__u64 lost_member_records, departed_cpu_ns;

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, MEMBERS_MAX);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, __u32);
	__type(value, struct member);
} members SEC(".maps");

/* Members that are past their exit event but still spend CPU on tearing down. */
struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 1024);
	__type(key, __u32);
	__type(value, __u8);
} dying SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 128 * 1024);
} member_records SEC(".maps");

/* Global, so that the verifier walks the loop once. It takes a plain number for that reason. */
__noinline int pid_in_our_namespace(__u64 pid_address)
{
	struct pid *pid = (struct pid *)pid_address;
	__u32 deepest = BPF_CORE_READ(pid, level);
	void *numbers = (void *)pid + bpf_core_field_offset(pid->numbers);

	for (__u32 level = 0; level < PID_LEVELS_MAX && level <= deepest; level++) {
		struct upid *number = numbers + level * bpf_core_type_size(struct upid);

		if (BPF_CORE_READ(number, ns, ns.inum) == pid_namespace_inode)
			return BPF_CORE_READ(number, nr);
	}
	return 0;
}

/* 0 for a process that ptop cannot see. */
static __always_inline __u32 process_id(struct task_struct *task)
{
	if (!pid_namespace_inode)
		return task->tgid;
	return pid_in_our_namespace((__u64)BPF_CORE_READ(task, group_leader, thread_pid));
}

static __always_inline void report_member(enum member_event event, __u32 pid, __u32 parent)
{
	struct member_record record = { bpf_ktime_get_ns(), event, pid, parent };

	if (bpf_ringbuf_output(&member_records, &record, sizeof(record), 0))
		__sync_fetch_and_add(&lost_member_records, 1);
}

SEC("tp_btf/sched_process_fork")
int on_fork(__u64 *arguments)
{
	struct task_struct *parent = (void *)arguments[0], *child = (void *)arguments[1];

	if (child->pid != child->tgid)
		return 0;

	__u32 parent_pid = process_id(parent), pid = process_id(child);
	struct member *member = bpf_map_lookup_elem(&members, &parent_pid);

	/* The number may be one that a member had. */
	bpf_map_delete_elem(&dying, &pid);
	if (!member)
		bpf_map_delete_elem(&members, &pid);
	else if (bpf_map_update_elem(&members, &pid, member, BPF_ANY) == 0)
		report_member(MEMBER_FORKED, pid, parent_pid);
	return 0;
}

/* Threads that have ended are summed in `signal`, but the main thread only once the process is reaped. */
static __always_inline void count_departed_cpu(struct task_struct *task)
{
	__u64 leader_ns = task->pid == task->tgid ? 0 : task->group_leader->se.sum_exec_runtime;

	__sync_fetch_and_add(&departed_cpu_ns,
			     task->signal->sum_sched_runtime + task->se.sum_exec_runtime + leader_ns);
}

static __always_inline bool stays_at_exec(const struct lineage *lineage, struct linux_binprm *program)
{
	struct inode *inode = program->file->f_inode;
	bool privileged = BPF_CORE_READ_BITFIELD_PROBED(program, secureexec) ||
			  (program->interp_flags & BINPRM_FLAGS_ENFORCE_NONDUMP);

	if (privileged && !follow_privileged)
		return false;
	if (lineage->exec_policy == EXEC_STAYS_IN_SAME_PROGRAM)
		return inode->i_ino == lineage->program_inode && inode->i_size == lineage->program_size;
	return lineage->exec_policy == EXEC_STAYS;
}

SEC("tp_btf/sched_process_exec")
int on_exec(__u64 *arguments)
{
	__u32 pid = process_id((void *)arguments[0]);
	struct member *member = bpf_map_lookup_elem(&members, &pid);

	if (!member)
		return 0;
	if (stays_at_exec(&member->lineage, (void *)arguments[2])) {
		*member = (struct member){ member->lineage, .counted = true };
		report_member(MEMBER_STAYED_AT_EXEC, pid, 0);
	} else {
		bpf_map_delete_elem(&members, &pid);
		count_departed_cpu((void *)arguments[0]);
		report_member(MEMBER_LEFT_AT_EXEC, pid, 0);
	}
	return 0;
}

SEC("tp_btf/sched_process_exit")
int on_exit(__u64 *arguments)
{
	struct task_struct *task = (void *)arguments[0];
	__u8 present = true;

	if (task->signal->live.counter)
		return 0;

	__u32 pid = process_id(task);

	if (bpf_map_delete_elem(&members, &pid) == 0) {
		bpf_map_update_elem(&dying, &pid, &present, BPF_ANY);
		count_departed_cpu(task);
		report_member(MEMBER_EXITED, pid, 0);
	}
	return 0;
}

/* The task's process if it is to be counted now, else 0. */
static __always_inline __u32 counted_process(struct task_struct *task)
{
	__u32 pid = window_open || rehearsing_pid ? process_id(task) : 0;
	struct member *member = bpf_map_lookup_elem(&members, &pid);

	if (rehearsing_pid)
		return pid == rehearsing_pid ? pid : 0;
	if (member)
		return member->counted ? pid : 0;
	return (task->flags & PF_EXITING) && bpf_map_lookup_elem(&dying, &pid) ? pid : 0;
}
