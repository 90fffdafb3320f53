/* Which bytes of user stack a sample needs. Copying only the used part is most of what keeps it cheap. */
#pragma once

#include "bpf/arch.h"
#include "bpf/members.h"

#define STACK_BYTES_MAX (STACK_CHUNKS_MAX * STACK_CHUNK)
#define GUESSED_STACK_BYTES (64 * 1024)

#define SIGNAL_FRAME_ALIGNMENT 16
#define SIGNAL_FRAME_BYTES_MAX (16 * 1024)

/* Go's runtime.g and runtime.m. Only m.curg and the saved link register have moved between releases. */
#define G_STACK_LOW 0
#define G_STACK_HIGH 8
#define G_STACK_GUARD 16
#define G_M 48
#define G_SAVED_SP 56
#define G_SAVED_PC 64
#define G_SAVED_LINK 88 /* before Go 1.25, a word that is 0 here */
#define G_SAVED_LINK_BEFORE_1_25 96
#define M_G0 0
#define M_CURG 184
#define M_CURG_BEFORE_1_25 192
#define GO_GUARD_BYTES_MAX 8192
#define GO_TLS_SLOTS_MAX 1024
#define EARLY_GO_SEARCHES 8
#define SAMPLES_PER_GO_SEARCH 128

/* stack_t */
struct signal_stack {
	__u64 low, flags, size;
};

struct span {
	__u64 low, high;
};

/* A thread is on one stack, and may have come from another: Go's other kind, or its own before a signal. */
struct user_snapshot {
	struct user_state state;
	struct span current, earlier;
	__u64 goroutine; /* the one that the thread works for, or 0 */
};

/*
 * Throughout, `other` is a thread that is not running, which only a program that may sleep can read, or NULL
 * for the current one. What cannot be read comes out as zeros.
 */
static __always_inline void read_user(struct task_struct *other, void *to, __u32 size, __u64 address)
{
	if (other)
		bpf_copy_from_user_task(to, size, (const void *)address, other, 0);
	else
		bpf_probe_read_user(to, size, (const void *)address);
}

static __always_inline __u64 user_word(struct task_struct *other, __u64 address)
{
	__u64 word;

	read_user(other, &word, sizeof(word), address);
	return word;
}

/* The thread record of `g`, or 0. It points at a goroutine that points back and has a guarded stack. */
static __always_inline __u64 read_go_thread(struct task_struct *other, __u64 g)
{
	__u64 m = g >= 4096 && g % 8 == 0 ? user_word(other, g + G_M) : 0;
	__u64 g0 = m >= 4096 ? user_word(other, m + M_G0) : 0;

	if (g0 < 4096 || user_word(other, g0 + G_M) != m)
		return 0;

	__u64 low = user_word(other, g0 + G_STACK_LOW), guard = user_word(other, g0 + G_STACK_GUARD);

	return guard > low && guard - low <= GO_GUARD_BYTES_MAX && guard < user_word(other, g0 + G_STACK_HIGH)
		       ? m
		       : 0;
}

/* A global function is verified once for all its callers, but cannot be given a task. So these come in pairs.
 */
__noinline __u64 read_own_go_thread(__u64 g)
{
	return read_go_thread(NULL, g);
}

static __always_inline __u64 go_thread_of(struct task_struct *other, __u64 g)
{
	return other ? read_go_thread(other, g) : read_own_go_thread(g);
}

static __always_inline int is_running_goroutine(struct task_struct *other, __u64 g, __u64 sp)
{
	return go_thread_of(other, g) && sp >= user_word(other, g + G_STACK_LOW) &&
	       sp < user_word(other, g + G_STACK_HIGH);
}

struct tls_search {
	__u64 thread_pointer, sp, g;
	__s32 offset;
};

static long try_tls_slot(__u64 index, struct tls_search *search)
{
	__s64 offset = ARCH_GO_TLS_FIRST + (__s64)index * ARCH_GO_TLS_STEP;
	__u64 g;

	if (bpf_probe_read_user(&g, sizeof(g), (const void *)(search->thread_pointer + offset)))
		return 1;
	/* The slot is a step ahead of sp in a switch, but only sp can rule out a stale copy on a C thread. */
	if (search->g ? !go_thread_of(NULL, g) : !is_running_goroutine(NULL, g, search->sp))
		return 0;
	search->g = g;
	search->offset = offset;
	return 1;
}

static __always_inline bool is_time_to_search(__u32 samples)
{
	return samples < EARLY_GO_SEARCHES || samples % SAMPLES_PER_GO_SEARCH == 0;
}

/*
 * Go code keeps the running goroutine in a register, but the C that it calls does not. The thread-local copy
 * moves when that C has thread-locals of its own. It is sought when the register shows that it is elsewhere,
 * and now and then in any Go program, since one may stay in C throughout.
 */
static __always_inline __u64 running_goroutine(struct task_struct *other, __u32 pid, __u64 thread_pointer,
					       __u64 in_register, __u64 sp)
{
	struct member *member = bpf_map_lookup_elem(&members, &pid);

	/* Following a stray pointer in another thread would fault its pages in. */
	if (!member || (other && !member->is_go))
		return 0;

	__s32 offset = member->go_tls_offset ?: ARCH_GO_TLS_FIRST;
	__u64 g = !ARCH_GO_TLS_NEEDS_C || thread_pointer ? user_word(other, thread_pointer + offset) : 0;
	struct tls_search search = { thread_pointer, sp };

	if ((g == in_register || !is_running_goroutine(other, in_register, sp)) && go_thread_of(other, g)) {
		if (ARCH_GO_TLS_NEEDS_C && !member->go_tls_offset)
			member->go_tls_offset = offset;
		return g;
	}
	if (go_thread_of(other, in_register))
		search.g = in_register;
	else if (member->go_tls_offset || !member->is_go)
		return 0;
	if ((ARCH_GO_TLS_NEEDS_C || !search.g) && (other || !is_time_to_search(member->samples_without_go++)))
		return search.g;
	if (!other)
		bpf_loop(GO_TLS_SLOTS_MAX, try_tls_slot, &search, 0);
	if (search.offset)
		member->go_tls_offset = search.offset;
	return search.g;
}

__noinline __u64 own_running_goroutine(__u32 pid, __u64 thread_pointer, __u64 in_register, __u64 sp)
{
	return running_goroutine(NULL, pid, thread_pointer, in_register, sp);
}

/* The goroutine that the thread works for, or 0. */
static __always_inline __u64 user_goroutine(struct task_struct *other, __u64 m)
{
	__u64 g = user_word(other, m + M_CURG);

	if (user_word(other, g + G_M) != m)
		g = user_word(other, m + M_CURG_BEFORE_1_25);
	return user_word(other, g + G_M) == m ? g : 0;
}

/* Without cgo, Go keeps its thread-locals in the thread record, or has none. */
static __always_inline bool go_has_c(__u32 pid, __u64 thread_pointer, __u64 m)
{
	if (!ARCH_GO_TLS_NEEDS_C)
		return thread_pointer - m > M_CURG_BEFORE_1_25;

	struct member *member = bpf_map_lookup_elem(&members, &pid);

	return member && member->go_tls_offset;
}

static __always_inline void read_saved_goroutine(struct task_struct *other, struct user_state *state, __u64 g)
{
	state->goroutine_sp = user_word(other, g + G_SAVED_SP);
	state->goroutine_pc = user_word(other, g + G_SAVED_PC);
	if (!ARCH_RETURN_ADDRESS_BYTES)
		state->goroutine_link =
			user_word(other, g + G_SAVED_LINK) ?: user_word(other, g + G_SAVED_LINK_BEFORE_1_25);
}

/* Narrows the bounds for a Go thread. It leaves those of a stack that the C library made, ending at `top`. */
static __always_inline int bound_go_stacks(struct task_struct *other, struct user_snapshot *snapshot, __u64 g,
					   __u32 pid, __u64 thread_pointer, __u64 top)
{
	__u64 sp = snapshot->state.registers[ARCH_SP], m = user_word(other, g + G_M),
	      g0 = user_word(other, m + M_G0);
	__u64 user = user_goroutine(other, m), low = user_word(other, user + G_STACK_LOW),
	      high = user_word(other, user + G_STACK_HIGH);
	bool has_c = go_has_c(pid, thread_pointer, m);

	snapshot->goroutine = user;
	snapshot->state.system_sp = user_word(other, g0 + G_SAVED_SP);
	if (sp >= low && sp < high) {
		snapshot->current.high = high;
		/* On its way to the system stack, it makes a call that overwrites a link register. */
		if (!ARCH_RETURN_ADDRESS_BYTES && snapshot->state.registers[ARCH_GOROUTINE_REGISTER] == g0)
			read_saved_goroutine(other, &snapshot->state, user);
		/* It may be in a callback from C. */
		if (has_c && top - snapshot->state.system_sp <= STACK_BYTES_MAX)
			snapshot->earlier = (struct span){ snapshot->state.system_sp, top };
		return 0;
	}
	if (!has_c)
		snapshot->current.high = user_word(other, g0 + G_STACK_HIGH);
	snapshot->state.on_system_stack = true;
	read_saved_goroutine(other, &snapshot->state, user);

	/* A vDSO call changes stacks without saving sp or changing goroutines. */
	if (g != user)
		low = snapshot->state.goroutine_sp;
	else if (high - low > STACK_BYTES_MAX)
		low = high - STACK_BYTES_MAX;
	if (low)
		snapshot->earlier = (struct span){ low, high };
	return 0;
}

struct signal_search {
	__u64 stack_low, stack_high, interrupted_sp;
};

static long try_signal_frame(__u64 index, struct signal_search *search)
{
	__u64 frame = (search->stack_high & -SIGNAL_FRAME_ALIGNMENT) - ARCH_SIGNAL_SP_AT -
		      index * SIGNAL_FRAME_ALIGNMENT;

	if (user_word(NULL, frame + ARCH_SIGNAL_STACK_AT) != search->stack_low ||
	    user_word(NULL, frame + ARCH_SIGNAL_STACK_AT + offsetof(struct signal_stack, size)) !=
		    search->stack_high - search->stack_low)
		return 0;
	search->interrupted_sp = user_word(NULL, frame + ARCH_SIGNAL_SP_AT);
	return 1;
}

/* The first frame on an alternate stack lies under the vector registers, whose size varies. Or 0. */
__noinline __u64 sp_before_signal(__u64 stack_low, __u64 stack_high)
{
	struct signal_search search = { stack_low, stack_high };

	bpf_loop(SIGNAL_FRAME_BYTES_MAX / SIGNAL_FRAME_ALIGNMENT, try_signal_frame, &search, 0);
	return search.interrupted_sp;
}

static long note_area_end(struct task_struct *task, struct vm_area_struct *area, __u64 *end)
{
	(void)task;
	*end = area->vm_end;
	return 0;
}

/* The thread's own stack may be very deep, and nobody records the end of a coroutine's. */
static __always_inline __u64 stack_end(struct task_struct *other, __u64 sp, __u64 thread_top)
{
	__u64 area_end = ~0ULL, guess = sp + GUESSED_STACK_BYTES;

	if (thread_top - sp <= STACK_BYTES_MAX)
		return thread_top;
	bpf_find_vma(other ?: bpf_get_current_task_btf(), sp, note_area_end, &area_end, 0);
	if (thread_top > sp && thread_top <= area_end)
		return thread_top;
	return guess < area_end ? guess : area_end;
}

/* The C libraries put a new thread's thread pointer just above its stack. */
static __always_inline __u64 thread_stack_top(struct task_struct *other, __u64 sp)
{
	struct task_struct *task = other ?: bpf_get_current_task_btf();
	__u64 thread_pointer = arch_thread_pointer(task), main_top = task->mm->start_stack + sizeof(__u64);

	/* A process that a thread forked goes on with that thread's stack. */
	if (task->pid != task->tgid ||
	    (main_top - sp > STACK_BYTES_MAX && thread_pointer - sp <= STACK_BYTES_MAX))
		return thread_pointer;
	return main_top;
}

/* Fills in the registers and both spans. */
static __always_inline int bound_stacks(struct task_struct *other, struct user_snapshot *snapshot, __u32 pid)
{
	struct task_struct *task = other ?: bpf_get_current_task_btf();

	__builtin_memset(snapshot, 0, sizeof(*snapshot));
	arch_read_registers(task, &snapshot->state);

	__u64 sp = snapshot->state.registers[ARCH_SP], thread_pointer = arch_thread_pointer(task);
	__u64 in_register = snapshot->state.registers[ARCH_GOROUTINE_REGISTER];
	__u64 g = other ? running_goroutine(other, pid, thread_pointer, in_register, sp)
			: own_running_goroutine(pid, thread_pointer, in_register, sp);
	struct span *own = &snapshot->current;

	if (sp - task->sas_ss_sp < task->sas_ss_size) {
		*own = (struct span){ sp - ARCH_RED_ZONE, task->sas_ss_sp + task->sas_ss_size };
		snapshot->state.in_go_signal_handler = g != 0;
		sp = g || other ? 0 : sp_before_signal(task->sas_ss_sp, own->high);
		if (!sp)
			return 0;
		own = &snapshot->earlier;
	}
	own->low = sp - ARCH_RED_ZONE;
	snapshot->state.stack_top = thread_stack_top(other, sp);
	if (g)
		bound_go_stacks(other, snapshot, g, pid, thread_pointer, snapshot->state.stack_top);
	if (!own->high)
		own->high = stack_end(other, sp, snapshot->state.stack_top);
	return 0;
}
