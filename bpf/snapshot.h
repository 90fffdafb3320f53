/* Copies what changes quickly about a thread into one record. The worker does the thinking. */
#pragma once

#include "bpf/chains.h"
#include "bpf/kernel_frames.h"

/* One probe can interrupt another, and some can be preempted, so a CPU needs several. */
#define SCRATCH_SLOTS 4
#define INSTRUCTION_BYTES_MAX 16

struct scratch {
	__u64 in_use;
	__u64 kernel_frames[KERNEL_DEPTH_MAX];
	struct user_snapshot user;
	struct chain_walk walk;
};

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, SCRATCH_SLOTS);
	__type(key, __u32);
	__type(value, struct scratch);
} scratch SEC(".maps");

__u64 taken_samples[SOURCE_COUNT], lost_samples[SOURCE_COUNT];
__u64 snapshot_cost_ns;
/* The time of the newest sample, which spares ptop from sharing a clock with the kernel. */
__u64 latest_sample_ns;

/* Global, so that the verifier sees one outcome and not one for each slot. */
__noinline __u32 claim_scratch(void)
{
	for (__u32 slot = 0; slot < SCRATCH_SLOTS; slot++) {
		__u32 key = slot;
		struct scratch *room = bpf_map_lookup_elem(&scratch, &key);

		if (room && !__sync_lock_test_and_set(&room->in_use, 1))
			return slot;
	}
	return SCRATCH_SLOTS;
}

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

struct stack_copy_job {
	struct bpf_dynptr *record;
	struct task_struct *other;
	__u64 address;
	__u32 offset;
};

static __always_inline long copy_chunk(struct task_struct *other, __u64 index, struct stack_copy_job *job)
{
	void *chunk = bpf_dynptr_data(job->record, job->offset + index * STACK_CHUNK, STACK_CHUNK);

	/* A page that is untouched or swapped out leaves zeros, and the pages above it still count. */
	if (chunk)
		read_user(other, chunk, STACK_CHUNK, job->address + index * STACK_CHUNK);
	return 0;
}

static long copy_own_chunk(__u64 index, struct stack_copy_job *job)
{
	return copy_chunk(NULL, index, job);
}

static long copy_other_chunk(__u64 index, struct stack_copy_job *job)
{
	__builtin_assume(job->other);
	return copy_chunk(job->other, index, job);
}

static __always_inline __u32 put_stack(struct task_struct *other, struct bpf_dynptr *record, __u32 offset,
				       __u64 address, __u32 size)
{
	__u32 end = put_section(record, offset, SECTION_STACK, size, address);
	struct stack_copy_job job = { record, other, address, end - size };

	bpf_loop(size / STACK_CHUNK, other ? copy_other_chunk : copy_own_chunk, &job, 0);
	return end;
}

/* Global, so that its paths join. It takes plain numbers for that reason. */
__noinline int undo_uprobes(struct user_state *state, __u64 utask_address, __u64 mm_address)
{
	struct uprobe_task *utask = (struct uprobe_task *)utask_address;
	struct mm_struct *mm = (struct mm_struct *)mm_address;

	if (!bpf_core_type_exists(struct xol_area) || !state || !utask)
		return 0;

	struct return_instance *probed = BPF_CORE_READ(utask, return_instances);
	__u64 into_copy = state->registers[ARCH_PC] - BPF_CORE_READ(utask, xol_vaddr);

	/* The kernel steps a copy of the probed instruction, which is in no file. */
	if (into_copy < INSTRUCTION_BYTES_MAX)
		state->registers[ARCH_PC] = BPF_CORE_READ(utask, vaddr) + into_copy;
	state->trampoline = BPF_CORE_READ(mm, uprobes_state.xol_area, vaddr);
	for (int depth = 0; depth < PROBED_RETURNS_MAX && probed; depth++) {
		state->probed_returns[depth].sp = BPF_CORE_READ(probed, stack) + ARCH_RETURN_ADDRESS_BYTES;
		state->probed_returns[depth].pc = BPF_CORE_READ(probed, orig_ret_vaddr);
		probed = BPF_CORE_READ(probed, next);
	}
	return 0;
}

/* Returns whether there is a user context. In exec the registers are the old program's, but not the memory.
 */
static __always_inline bool read_user_snapshot(struct task_struct *other, struct user_snapshot *snapshot,
					       __u32 pid)
{
	struct task_struct *task = other ?: bpf_get_current_task_btf();

	if (task->mm && !(task->flags & (PF_EXITING | PF_IO_WORKER)) &&
	    !BPF_CORE_READ_BITFIELD_PROBED(task, in_execve)) {
		bound_stacks(other, snapshot, pid);
		if (bpf_core_field_exists(task->utask))
			undo_uprobes(&snapshot->state, (__u64)BPF_CORE_READ(task, utask),
				     (__u64)BPF_CORE_READ(task, mm));
		return true;
	}
	snapshot->current = snapshot->earlier = (struct span){};
	snapshot->goroutine = 0;
	return false;
}

/* Global, so that its many paths join before the copying starts. */
__noinline int read_own_snapshot(struct user_snapshot *snapshot, __u32 pid)
{
	return snapshot && read_user_snapshot(NULL, snapshot, pid);
}

/* The member's size differs between kernels. */
static __always_inline bool is_on_cpu(struct task_struct *task)
{
	return BPF_CORE_READ_BITFIELD_PROBED(task, on_cpu);
}

static __always_inline __u64 switch_count(struct task_struct *task)
{
	return task->nvcsw + task->nivcsw;
}

enum snapshot_result {
	SNAPSHOT_TAKEN,
	SNAPSHOT_LOST,
	SNAPSHOT_TORN, /* the thread ran while its stack was being copied */
};

static __always_inline enum snapshot_result write_record(struct task_struct *other, struct scratch *room,
							 struct sample_record *header, __u64 kernel_size)
{
	__u64 switches = other ? switch_count(other) : 0;
	__u64 has_state = other ? read_user_snapshot(other, &room->user, header->pid)
				: read_own_snapshot(&room->user, header->pid);
	__u64 state_size = sizeof(room->user.state) * has_state;
	__u32 current_size = align_span(&room->user.current), earlier_size = align_span(&room->user.earlier);

	room->walk.frame_pointer = room->user.state.registers[ARCH_FP];
	room->walk.goroutine = room->user.goroutine;

	/* In exec the recipes are still the old program's, but not the memory. PID 0 has none. */
	__u32 chains_size = measure_chains(other, &room->walk, header->pid * has_state);
	__u32 size = sizeof(*header) + 5 * sizeof(struct section) + kernel_size + state_size + current_size +
		     earlier_size + chains_size;
	struct bpf_dynptr record;

	/* The verifier needs these bounds, which the compiler would otherwise prove and drop. */
	barrier_var(kernel_size);
	barrier_var(state_size);
	if (kernel_size > sizeof(room->kernel_frames) || state_size > sizeof(room->user.state))
		return SNAPSHOT_LOST;
	if (bpf_ringbuf_reserve_dynptr(&samples, size, 0, &record)) {
		bpf_ringbuf_discard_dynptr(&record, 0);
		return SNAPSHOT_LOST;
	}
	bpf_dynptr_write(&record, 0, header, sizeof(*header), 0);

	__u32 offset = put_section(&record, sizeof(*header), SECTION_KERNEL_FRAMES, kernel_size, 0);

	bpf_dynptr_write(&record, offset - kernel_size, room->kernel_frames, kernel_size, 0);
	offset = put_section(&record, offset, SECTION_USER_STATE, state_size, 0);
	bpf_dynptr_write(&record, offset - state_size, &room->user.state, state_size, 0);
	offset = put_stack(other, &record, offset, room->user.current.low, current_size);
	offset = put_stack(other, &record, offset, room->user.earlier.low, earlier_size);
	put_chains(other, &room->walk, &record,
		   put_section(&record, offset, SECTION_CHAINS, chains_size, 0) - chains_size);
	if (other && (is_on_cpu(other) || switch_count(other) != switches)) {
		bpf_ringbuf_discard_dynptr(&record, BPF_RB_NO_WAKEUP);
		return SNAPSHOT_TORN;
	}
	bpf_ringbuf_submit_dynptr(&record, ring_wakeup_flag());
	return SNAPSHOT_TAKEN;
}

static __always_inline bool count_result(__u32 source, enum snapshot_result result)
{
	if (source < SOURCE_COUNT && result != SNAPSHOT_TORN)
		__sync_fetch_and_add(
			result == SNAPSHOT_TAKEN ? &taken_samples[source] : &lost_samples[source], 1);
	return result == SNAPSHOT_TAKEN;
}

/*
 * Completes the header and submits the sample; returns whether it did. `context` is the program's own when
 * the kernel's stack is wanted, and another thread's is always taken.
 */
static __always_inline bool submit_snapshot(void *context, struct task_struct *other,
					    struct sample_record *header)
{
	__u32 slot = claim_scratch();
	struct scratch *room = bpf_map_lookup_elem(&scratch, &slot);
	enum snapshot_result result = SNAPSHOT_LOST;

	header->time_ns = latest_sample_ns = bpf_ktime_get_ns();
	bpf_probe_read_kernel(header->thread_name, sizeof(header->thread_name),
			      (other ?: bpf_get_current_task_btf())->comm);
	if (room) {
		result = write_record(
			other, room, header,
			context || other ? read_kernel_frames(context, other, room->kernel_frames) : 0);
		room->in_use = 0;
	}
	/* A sweep is paid for by the thread that runs it. */
	if (!other)
		__sync_fetch_and_add(&snapshot_cost_ns, bpf_ktime_get_ns() - header->time_ns);
	return count_result(header->source, result);
}

static __always_inline void submit_sequel(struct sample_record *header)
{
	header->kind = RECORD_SEQUEL;
	header->time_ns = bpf_ktime_get_ns();
	count_result(header->source, bpf_ringbuf_output(&samples, header, sizeof(*header), ring_wakeup_flag())
					     ? SNAPSHOT_LOST
					     : SNAPSHOT_TAKEN);
}

static __always_inline __u64 new_token(void)
{
	return bpf_ktime_get_ns() << 16 | (__u16)bpf_get_current_pid_tgid();
}
