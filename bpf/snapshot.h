/* Copies what changes quickly about the current thread into one record. The worker does the thinking. */
#pragma once

#include "bpf/kernel_frames.h"
#include "bpf/stack_bounds.h"

struct scratch {
	__u64 kernel_frames[KERNEL_DEPTH_MAX];
	struct user_snapshot user;
};

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct scratch);
} scratch SEC(".maps");

/* The time of the newest sample, which spares ptop from sharing a clock with the kernel. */
__u64 latest_sample_ns;

/* Widens the span to whole chunks, and returns its size. Global, so that the verifier forgets the cases. */
__noinline __u32 align_span(struct span *span)
{
	if (!span || span->high <= span->low)
		return 0;
	span->low &= ~(__u64)(STACK_CHUNK - 1);
	if (span->high - span->low > STACK_BYTES_MAX)
		return STACK_BYTES_MAX;
	return (span->high - span->low + STACK_CHUNK - 1) & ~(STACK_CHUNK - 1);
}

/* These return the offset at which their section ends. */
static __always_inline __u32 put_section(struct bpf_dynptr *record, __u32 offset, enum section_kind kind,
					 __u32 size, __u64 address)
{
	struct section section = { kind, size, address };

	bpf_dynptr_write(record, offset, &section, sizeof(section), 0);
	return offset + sizeof(section) + size;
}

static __always_inline __u32 put_stack(struct bpf_dynptr *record, __u32 offset, __u64 address, __u32 size)
{
	__u32 end = put_section(record, offset, SECTION_STACK, size, address);

	for (__u32 done = 0; done < STACK_BYTES_MAX && done < size; done += STACK_CHUNK) {
		void *chunk = bpf_dynptr_data(record, end - size + done, STACK_CHUNK);

		if (!chunk)
			break;
		/* A page that is untouched or swapped out leaves zeros, and the pages above it still count.
		 */
		bpf_probe_read_user(chunk, STACK_CHUNK, (const void *)(address + done));
	}
	return end;
}

/* In exec the registers are the old program's and the memory may be the new one's. */
static __always_inline bool has_user_context(struct task_struct *task)
{
	return task->mm && !(task->flags & PF_EXITING) && !BPF_CORE_READ_BITFIELD_PROBED(task, in_execve);
}

/* Returns whether there is a user context. */
__noinline int read_user_snapshot(struct user_snapshot *snapshot, __u32 pid)
{
	if (!snapshot)
		return false;
	if (has_user_context(bpf_get_current_task_btf())) {
		bound_stacks(snapshot, pid);
		return true;
	}
	snapshot->current = snapshot->earlier = (struct span){};
	return false;
}

/* Returns false when the ring is full. */
static __always_inline bool submit_snapshot(void *context, __u32 pid)
{
	struct sample_record header = { RECORD_SAMPLE, pid, bpf_ktime_get_ns() };
	__u32 zero = 0;
	struct scratch *room = bpf_map_lookup_elem(&scratch, &zero);
	struct bpf_dynptr record;

	if (!room)
		return false;
	bpf_get_current_comm(header.thread_name, sizeof(header.thread_name));
	latest_sample_ns = header.time_ns;

	__u64 kernel_size = read_kernel_frames(context, room->kernel_frames);
	__u64 state_size = read_user_snapshot(&room->user, pid) * sizeof(room->user.state);
	__u32 current_size = align_span(&room->user.current), earlier_size = align_span(&room->user.earlier);
	__u32 size = sizeof(header) + 4 * sizeof(struct section) + kernel_size + state_size + current_size +
		     earlier_size;

	/* The verifier needs these bounds, which the compiler would otherwise prove and drop. */
	barrier_var(kernel_size);
	barrier_var(state_size);
	if (kernel_size > sizeof(room->kernel_frames) || state_size > sizeof(room->user.state))
		return false;
	if (bpf_ringbuf_reserve_dynptr(&samples, size, 0, &record)) {
		bpf_ringbuf_discard_dynptr(&record, 0);
		return false;
	}
	bpf_dynptr_write(&record, 0, &header, sizeof(header), 0);

	__u32 offset = put_section(&record, sizeof(header), SECTION_KERNEL_FRAMES, kernel_size, 0);

	bpf_dynptr_write(&record, offset - kernel_size, room->kernel_frames, kernel_size, 0);
	offset = put_section(&record, offset, SECTION_USER_STATE, state_size, 0);
	bpf_dynptr_write(&record, offset - state_size, &room->user.state, state_size, 0);
	offset = put_stack(&record, offset, room->user.current.low, current_size);
	put_stack(&record, offset, room->user.earlier.low, earlier_size);
	bpf_ringbuf_submit_dynptr(&record, ring_wakeup_flag());
	return true;
}
