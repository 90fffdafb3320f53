/* Kernel stacks are named here, so that no kernel address reaches user space. */
#pragma once

#include "bpf/record.h"
#include "bpf/ring.h"

struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 16384);
	__type(key, __u64);
	__type(value, __u64);
} kernel_name_ids SEC(".maps");

/* Returns the id of the function at `address`, or 0. Global, so that the verifier walks it once. */
__noinline __u64 kernel_name_id(__u64 address)
{
	__u64 *known = bpf_map_lookup_elem(&kernel_name_ids, &address);

	if (known)
		return *known;

	struct kernel_name_record record = { .kind = RECORD_KERNEL_NAME };
	const __u64 *words = (const __u64 *)record.name;

	bpf_snprintf(record.name, sizeof(record.name), "%ps", &address, sizeof(address));
	/* Without a symbol, the kernel prints the address itself. */
	if (record.name[0] == '0')
		return 0;
	for (int i = 0; i < KERNEL_NAME_SIZE / 8; i++) {
		record.id = (record.id ^ words[i]) * 0x9e3779b97f4a7c15;
		record.id ^= record.id >> 29;
	}
	if (bpf_ringbuf_output(&samples, &record, sizeof(record), BPF_RB_NO_WAKEUP))
		return 0;
	bpf_map_update_elem(&kernel_name_ids, &address, &record.id, BPF_ANY);
	return record.id;
}

struct frames_to_name {
	__u64 *frames;
	bool has_leaf;
};

static long name_kernel_frame(__u64 index, struct frames_to_name *job)
{
	/* Past the leaf these are return addresses, which may lie just beyond their function. */
	if (index < KERNEL_DEPTH_MAX)
		job->frames[index] = kernel_name_id(job->frames[index] - (index > 0 || !job->has_leaf));
	return 0;
}

/* Fills `frames` with name ids and returns their size in bytes. */
static __always_inline __u32 read_kernel_frames(void *context, struct task_struct *other,
						__u64 frames[KERNEL_DEPTH_MAX])
{
	struct frames_to_name job = { frames, !other };
	__u32 room = KERNEL_DEPTH_MAX * sizeof(*frames);
	long size =
		other ? bpf_get_task_stack(other, frames, room, 0) : bpf_get_stack(context, frames, room, 0);

	if (size <= 0)
		return 0;
	bpf_loop(size / sizeof(*frames), name_kernel_frame, &job, 0);
	return size;
}
