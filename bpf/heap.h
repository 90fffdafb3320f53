/* Calls to the target's allocator. While every call is seen, sampled blocks are followed until they are
 * freed. */
#pragma once

#include "bpf/gate.h"
#include "bpf/snapshot.h"
#include "bpf/thinning.h"

#define GLIBC_MALLOC_ALIGNMENT 16
/* No allocator can grant this much, so the call is about to fail. */
#define ABSURD_SIZE (1ULL << 46)

/* The monitor sets these. A lane's hit cost is that of an emulated instruction. */
__u32 stepped_cost_ns, return_cost_ns;
bool following_blocks;
__u32 called_functions[ALLOCATORS_MAX]; /* a bit for each */
__u64 unfollowed_blocks, saw_operator_new;

struct block {
	__u64 pid, address;
};

struct call_in_flight {
	__u64 token, result_address;
};

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 1024);
	__type(key, __u32);
	__type(value, struct call_in_flight);
} calls_in_flight SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 32768);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, struct block);
	__type(value, __u64);
} live_blocks SEC(".maps");

static __always_inline void report_freed(__u32 pid, __u64 token)
{
	submit_sequel(&(struct sample_record){ .pid = pid, .source = SOURCE_HEAP, .token = token });
}

__noinline int forget_block(__u32 pid, __u64 address)
{
	struct block block = { pid, address };
	__u64 *found = bpf_map_lookup_elem(&live_blocks, &block), token = found ? *found : 0;

	if (found && bpf_map_delete_elem(&live_blocks, &block) == 0)
		report_freed(pid, token);
	return 0;
}

/* The bytes that a call asks for, or ABSURD_SIZE when it is not to be counted. */
__noinline __u64 requested_size(__u32 role, __u64 first, __u64 second, __u64 third)
{
	bool forwards = role & HEAP_FORWARDS;

	switch (role & ~HEAP_FORWARDS) {
	case HEAP_MALLOC:
	case HEAP_NEW:
		return first;
	case HEAP_CALLOC:
		return first < ABSURD_SIZE && second < ABSURD_SIZE ? first * second : ABSURD_SIZE;
	case HEAP_REALLOC:
		return (first ? second : !forwards) ? second : ABSURD_SIZE;
	case HEAP_MEMALIGN:
		return forwards && first <= GLIBC_MALLOC_ALIGNMENT ? ABSURD_SIZE : second;
	case HEAP_POSIX_MEMALIGN:
		return forwards && second <= GLIBC_MALLOC_ALIGNMENT ? ABSURD_SIZE : third;
	case HEAP_JAVA_BUFFER:
	case HEAP_JAVA_OBJECT:
		return third;
	}
	return ABSURD_SIZE;
}

/* Global, so that its many paths join before the snapshot. */
__noinline int admit_heap_call(struct sample_record *header, __u32 is_stepped)
{
	return header &&
	       gate_admits(LANE_HEAP, is_stepped ? stepped_cost_ns : gates[LANE_HEAP].hit_cost_ns, header);
}

SEC("uprobe")
int on_heap_call(struct pt_regs *regs)
{
	struct sample_record header = { .source = SOURCE_HEAP };
	__u64 raw_cookie = bpf_get_attach_cookie(regs), first = arch_argument(regs, 0);
	struct heap_cookie cookie;

	__builtin_memcpy(&cookie, &raw_cookie, sizeof(cookie));

	__u32 role = cookie.role & ~HEAP_FORWARDS, thread = bpf_get_current_pid_tgid();

	if (!admit_heap_call(&header, cookie.is_stepped))
		return 0;
	called_functions[cookie.allocator % ALLOCATORS_MAX] |= !rehearsing_pid << cookie.function;
	header.weight *= cookie.rarity;
	if (following_blocks && (role == HEAP_FREE || role == HEAP_REALLOC))
		forget_block(header.pid, first);
	header.size = requested_size(cookie.role, first, arch_argument(regs, 1), arch_argument(regs, 2));
	if (header.size >= ABSURD_SIZE)
		return 0;
	if (role == HEAP_NEW)
		saw_operator_new = 1;
	header.weight =
		thin_in_stratum(SOURCE_HEAP, scramble(arch_return_address(regs)), header.weight, header.size);
	if (!header.weight)
		return 0;

	/* The object that did not fit the last buffer is a sample by size of those that will fill this one.
	 */
	if (role == HEAP_JAVA_BUFFER) {
		__u64 object_size = arch_argument(regs, 3) ?: 1;

		header.weight = header.weight * header.size / object_size;
		header.size = object_size;
	}

	struct call_in_flight call = { new_token(), role == HEAP_POSIX_MEMALIGN ? first : 0 };

	header.token = following_blocks ? call.token : 0;
	if (submit_snapshot(NULL, NULL, &header) && header.token &&
	    bpf_map_update_elem(&calls_in_flight, &thread, &call, BPF_ANY))
		unfollowed_blocks++;
	gate_allow_for_snapshot(LANE_HEAP, &header);
	return 0;
}

SEC("uretprobe")
int on_heap_return(struct pt_regs *regs)
{
	struct sample_record header = {};
	__u32 thread = bpf_get_current_pid_tgid();
	struct call_in_flight *found = bpf_map_lookup_elem(&calls_in_flight, &thread);

	if (!gate_admits(LANE_HEAP, return_cost_ns, &header) || !found)
		return 0;

	struct call_in_flight call = *found;
	struct block block = { header.pid, arch_return_value(regs) };

	bpf_map_delete_elem(&calls_in_flight, &thread);
	if (call.result_address)
		block.address = (__u32)block.address ? 0 : user_word(NULL, call.result_address);
	/* A block that is handed out again was freed, even if by a function that has no probe. */
	forget_block(header.pid, block.address);
	if (!block.address)
		report_freed(header.pid, call.token);
	else if (bpf_map_update_elem(&live_blocks, &block, &call.token, BPF_ANY))
		unfollowed_blocks++;
	return 0;
}
