/* Which bytes of user stack a sample needs. Copying only the used part is most of what keeps it cheap. */
#pragma once

#include "bpf/arch.h"
#include "bpf/members.h"

#define STACK_BYTES_MAX (STACK_CHUNKS_MAX * STACK_CHUNK)
#define GUESSED_STACK_BYTES (64 * 1024)

/* Go's runtime.g and runtime.m. Only m.curg has moved between releases. */
#define G_STACK_LOW 0
#define G_STACK_HIGH 8
#define G_M 48
#define G_SAVED_SP 56
#define G_SAVED_PC 64
#define M_G0 0
#define M_CURG 184
#define M_CURG_BEFORE_1_25 192
#define GO_TLS_SLOTS_MAX 1024

struct span {
	__u64 low, high;
};

/* A thread is on one stack, and may have come from another: a goroutine's, or its own before a signal. */
struct user_snapshot {
	struct user_state state;
	struct span current, earlier;
};

static __always_inline __u64 user_word(__u64 address)
{
	__u64 word;

	bpf_probe_read_user(&word, sizeof(word), (const void *)address);
	return word;
}

/* The thread record of `g`, or 0. It points at a goroutine that points back, which other data will not. */
__noinline __u64 go_thread_of(__u64 g)
{
	__u64 m = g >= 4096 && g % 8 == 0 ? user_word(g + G_M) : 0;
	__u64 g0 = m >= 4096 ? user_word(m + M_G0) : 0;

	return g0 >= 4096 && user_word(g0 + G_M) == m ? m : 0;
}

struct tls_search {
	__u64 thread_pointer, g;
	__s32 offset;
};

static long try_tls_slot(__u64 index, struct tls_search *search)
{
	__s64 offset = (__s64)(index + 1) * ARCH_GO_TLS_STEP;

	if (user_word(search->thread_pointer + offset) != search->g)
		return 0;
	search->offset = offset;
	return 1;
}

/*
 * Go code keeps the running goroutine in a register, but the C that it calls does not. The thread-local
 * copy moves when that C has thread-locals of its own, so its place is learnt from the register.
 */
__noinline __u64 running_goroutine(__u32 pid, __u64 thread_pointer, __u64 in_register)
{
	struct member *member = bpf_map_lookup_elem(&members, &pid);

	if (!member)
		return 0;

	__u64 g = user_word(thread_pointer + (member->go_tls_offset ?: ARCH_GO_TLS_STEP));
	struct tls_search search = { thread_pointer, in_register };

	if (go_thread_of(g))
		return g;
	if (!go_thread_of(in_register))
		return 0;
	bpf_loop(GO_TLS_SLOTS_MAX, try_tls_slot, &search, 0);
	if (search.offset)
		member->go_tls_offset = search.offset;
	return in_register;
}

static __always_inline bool is_on_stack_of(__u64 g, __u64 sp)
{
	return sp >= user_word(g + G_STACK_LOW) && sp < user_word(g + G_STACK_HIGH);
}

/* Narrows the bounds when this is a Go thread. */
__noinline int bound_go_stacks(struct user_snapshot *snapshot, __u64 g)
{
	if (!snapshot)
		return 0;

	__u64 sp = snapshot->state.registers[ARCH_SP], m = user_word(g + G_M), g0 = user_word(m + M_G0);
	__u64 user = user_word(m + M_CURG);

	if (user_word(user + G_M) != m)
		user = user_word(m + M_CURG_BEFORE_1_25);
	if (user_word(user + G_M) != m)
		user = 0;
	if (user && is_on_stack_of(user, sp)) {
		snapshot->current.high = user_word(user + G_STACK_HIGH);
		return 0;
	}

	/* On a stack that the C library made, the first few frames lie above the bound that Go recorded. */
	if (is_on_stack_of(g0, sp))
		snapshot->current.high = user_word(g0 + G_STACK_HIGH) + STACK_CHUNK;
	snapshot->state.on_system_stack = true;
	if (!user)
		return 0;
	snapshot->state.goroutine_sp = user_word(user + G_SAVED_SP);
	snapshot->state.goroutine_pc = user_word(user + G_SAVED_PC);

	/* A vDSO call changes stacks without saving sp or changing goroutines. */
	__u64 low = g == user ? user_word(user + G_STACK_LOW) : snapshot->state.goroutine_sp;
	__u64 high = user_word(user + G_STACK_HIGH);

	if (g == user && high - low > GUESSED_STACK_BYTES)
		low = high - GUESSED_STACK_BYTES;
	snapshot->earlier = (struct span){ low, high };
	return 0;
}

static long note_area_end(struct task_struct *task, struct vm_area_struct *area, __u64 *end)
{
	*end = area->vm_end;
	return 0;
}

/* For a stack that is very deep, or that is a coroutine's, whose end nobody records. */
__noinline __u64 guess_stack_end(__u64 sp, __u64 thread_top)
{
	__u64 area_end = ~0ULL, guess = sp + GUESSED_STACK_BYTES;

	bpf_find_vma(bpf_get_current_task_btf(), sp, note_area_end, &area_end, 0);
	if (thread_top > sp && thread_top <= area_end)
		return thread_top;
	return guess < area_end ? guess : area_end;
}

/* Fills in the registers and both spans. Global, so that its many paths join before the copying starts. */
__noinline int bound_stacks(struct user_snapshot *snapshot, __u32 pid)
{
	struct task_struct *task = bpf_get_current_task_btf();

	if (!snapshot)
		return 0;
	__builtin_memset(snapshot, 0, sizeof(*snapshot));
	arch_read_registers(task, &snapshot->state);

	/* The C libraries put a new thread's thread pointer just above its stack. */
	__u64 sp = snapshot->state.registers[ARCH_SP], thread_pointer = arch_thread_pointer(task);
	__u64 main_top = task->mm->start_stack + sizeof(__u64);
	__u64 top = task->pid == task->tgid ? main_top : thread_pointer;
	__u64 g = running_goroutine(pid, thread_pointer, snapshot->state.registers[ARCH_GOROUTINE_REGISTER]);

	snapshot->current.low = sp - ARCH_RED_ZONE;
	if (sp - task->sas_ss_sp < task->sas_ss_size) {
		snapshot->current.high = task->sas_ss_sp + task->sas_ss_size;
		if (!g)
			snapshot->earlier = (struct span){ top - GUESSED_STACK_BYTES, top };
		return 0;
	}
	if (g)
		bound_go_stacks(snapshot, g);
	if (snapshot->current.high)
		return 0;

	/* A process that a thread forked goes on with that thread's stack. */
	if (top - sp > STACK_BYTES_MAX && thread_pointer - sp <= STACK_BYTES_MAX)
		top = thread_pointer;
	snapshot->state.stack_top = top;
	snapshot->current.high = top - sp <= STACK_BYTES_MAX ? top : guess_stack_end(sp, top);
	return 0;
}
