/* The probes that take samples. */
#include "bpf/members.h"
#include "bpf/snapshot.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

bool window_open;
__u64 taken_samples, lost_samples;

/* No probe writes here: libbpf needs it to manage the per-CPU buffers in which the kernel reports mmaps. */
struct {
	__uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(__u32));
} mapping_events SEC(".maps");

/* One timer for each CPU, filtered here: timers for each task miss most of what short-lived threads do. */
SEC("perf_event")
int on_cpu_clock(void *context)
{
	struct task_struct *task = bpf_get_current_task_btf();

	if (!window_open)
		return 0;

	__u32 pid = process_id(task);

	if (is_counted(task, pid))
		__sync_fetch_and_add(submit_snapshot(context, pid) ? &taken_samples : &lost_samples, 1);
	return 0;
}
