/* Every probe, in one object so that they share their maps. */
#include "bpf/events.h"
#include "bpf/heap.h"
#include "bpf/sweep.h"
#include "bpf/syscalls.h"
#include "bpf/tcp.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

__u64 foreign_ticks; /* the timer costs other processes too */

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
	struct sample_record header = { .pid = counted_process(task),
					.source = SOURCE_CPU,
					.weight = WEIGHT_ONE };

	__builtin_assume(context);
	if (header.pid) {
		header.detail = arch_syscall_number((struct pt_regs *)bpf_task_pt_regs(task));
		submit_snapshot(context, NULL, &header);
	} else if (window_open) {
		foreign_ticks++;
	}
	return 0;
}

SEC("perf_event")
int on_page_fault(void *context)
{
	struct sample_record header = { .source = SOURCE_FAULT };

	(void)context;
	if (gate_admits(LANE_FAULT, gates[LANE_FAULT].hit_cost_ns, &header) &&
	    (header.weight = thin(SOURCE_FAULT, header.weight))) {
		submit_snapshot(NULL, NULL, &header);
		gate_allow_for_snapshot(LANE_FAULT, &header);
	}
	return 0;
}
