/*
 * Follows a member's recipes. A record must have its size before it is written, so each chain is walked
 * twice: to count its links, and to copy them.
 */
#pragma once

#include "bpf/stack_bounds.h"

struct chain_cursor {
	struct recipe recipe;
	__u64 first, next, holder, array_end;
	__u32 count, has_more;
};

struct chain_walk {
	struct chain_cursor cursors[RECIPE_SLOT_COUNT];
	__u64 frame_pointer, goroutine;
	__u64 offset; /* in the record */
	union {
		struct link link;
		__u8 bytes[2 * LINK_BYTES_MAX]; /* the verifier does not know that a recipe's blocks fit */
	};
};

/* A read through a null pointer would cost a page fault. One that is out of range fails at once. */
static __always_inline __u64 member_address(__u64 pointer, __s64 offset)
{
	__u64 is_null = (__s64)(~pointer & (pointer - 1)) >> 63;

	/* Without a branch, so that the verifier has one path to follow. */
	barrier_var(is_null);
	return (pointer + offset) | is_null;
}

static __always_inline __u64 record_after(struct task_struct *other, const struct chain_cursor *cursor,
					  __u64 address)
{
	if (!cursor->recipe.stride)
		return user_word(other, address + cursor->recipe.next_at);
	address += cursor->recipe.stride;
	return address < cursor->array_end ? address : 0;
}

struct count_job {
	struct task_struct *other;
	struct chain_cursor *cursor;
};

static __always_inline long count_link(struct task_struct *other, struct chain_cursor *cursor)
{
	if (!cursor->next)
		return 1;
	cursor->count++;
	cursor->next = record_after(other, cursor, cursor->next);
	return 0;
}

static long count_own_link(__u64 index, struct count_job *job)
{
	(void)index;
	return count_link(NULL, job->cursor);
}

static long count_other_link(__u64 index, struct count_job *job)
{
	(void)index;
	__builtin_assume(job->other);
	return count_link(job->other, job->cursor);
}

static __always_inline int measure_chain(struct task_struct *other, struct chain_cursor *cursor)
{
	const struct recipe *recipe = &cursor->recipe;
	struct count_job job = { other, cursor };
	__u64 array[2];

	cursor->next = recipe->base ?: arch_thread_pointer(other ?: bpf_get_current_task_btf());
#pragma nounroll
	for (__u32 hop = 0; hop < RECIPE_HOPS_MAX && hop < recipe->hop_count; hop++) {
		cursor->holder = cursor->next;
		cursor->next = user_word(other, member_address(cursor->holder, recipe->hops[hop]));
	}
	cursor->first = cursor->next;
	read_user(other, array, sizeof(array), member_address(cursor->holder, recipe->array_at));
	cursor->array_end = recipe->counts_records ? cursor->first + array[0] * recipe->stride
						   : array[0] + array[1] * sizeof(__u64);
	bpf_loop(recipe->links_max, other ? count_other_link : count_own_link, &job, 0);
	cursor->has_more = cursor->next != 0;
	cursor->next = cursor->first;
	return 0;
}

__noinline int measure_own_chain(struct chain_cursor *cursor)
{
	return cursor ? measure_chain(NULL, cursor) : 0;
}

/* Returns whether the process has any. Global, as are those below, so that their paths join. */
__noinline int fetch_recipes(struct chain_walk *walk, __u32 pid)
{
	struct member *member = bpf_map_lookup_elem(&members, &pid);

	if (!walk)
		return false;
	for (int slot = 0; slot < RECIPE_SLOT_COUNT; slot++)
		walk->cursors[slot].count = 0;
	if (!member || !member->recipe_changes)
		return false;
	for (int slot = 0; slot < RECIPE_SLOT_COUNT; slot++)
		bpf_probe_read_kernel(&walk->cursors[slot].recipe, sizeof(struct recipe),
				      &member->recipes[slot]);

	struct recipe *frames = &walk->cursors[RECIPE_FRAMES].recipe;
	struct recipe *labels = &walk->cursors[RECIPE_LABELS].recipe;

	/* A null one must not be taken for the thread pointer. */
	if (frames->base == RECIPE_FRAME_POINTER)
		frames->base = member_address(walk->frame_pointer, 0);
	if (labels->base == RECIPE_GOROUTINE) {
		labels->base = walk->goroutine;
		labels->links_max = walk->goroutine ? labels->links_max : 0;
	}
	return true;
}

struct walk_job {
	struct task_struct *other;
	struct chain_walk *walk;
	struct bpf_dynptr *record;
};

static long measure_other_chain(__u64 slot, struct walk_job *job)
{
	struct chain_cursor *cursor = &job->walk->cursors[slot % RECIPE_SLOT_COUNT];

	__builtin_assume(job->other);
	return cursor->recipe.links_max ? measure_chain(job->other, cursor) : 0;
}

__noinline int measure_own_chains(struct chain_walk *walk, __u32 pid)
{
	if (!walk || !fetch_recipes(walk, pid))
		return 0;
	for (int slot = 0; slot < RECIPE_SLOT_COUNT; slot++)
		if (walk->cursors[slot].recipe.links_max)
			measure_own_chain(&walk->cursors[slot]);
	return 0;
}

/* Leaves the walk ready for put_chains(), and returns how many bytes that will write. */
static __always_inline __u32 measure_chains(struct task_struct *other, struct chain_walk *walk, __u32 pid)
{
	struct walk_job job = { other, walk };
	__u32 size = 0;

	if (other)
		bpf_loop(fetch_recipes(walk, pid) * RECIPE_SLOT_COUNT, measure_other_chain, &job, 0);
	else
		measure_own_chains(walk, pid);
	for (int slot = 0; slot < RECIPE_SLOT_COUNT; slot++)
		size += walk->cursors[slot].count * walk->cursors[slot].recipe.link_size;
	return size;
}

/* A read that runs on into an absent page fails as a whole. Without a branch, as above. */
static __always_inline __u64 size_to_read(__u64 size, __u64 string_size, __u64 is_string)
{
	__u64 is_shorter = (__s64)((string_size - size) & is_string << 63) >> 63;

	barrier_var(is_shorter);
	size += (string_size - size) & is_shorter;
	barrier_var(size);
	return size & (LINK_BYTES_MAX - 1);
}

static __always_inline int read_link(struct task_struct *other, struct chain_walk *walk)
{
	__u64 slot = walk->cursors[RECIPE_FRAMES].count ? RECIPE_FRAMES : RECIPE_LABELS;

	walk->link.slot = slot;
	/* Through memory, so that the verifier sees one case. */
	barrier();

	struct chain_cursor *cursor = &walk->cursors[walk->link.slot % RECIPE_SLOT_COUNT];
	__u64 at = sizeof(struct link);

	walk->link.address = cursor->next;
	walk->link.holder = cursor->holder;
	walk->link.size = cursor->recipe.link_size;
	walk->link.was_cut = cursor->has_more;
	for (int i = 0; i < RECIPE_BLOCKS_MAX && cursor->recipe.blocks[i].size; i++) {
		const struct recipe_block *block = &cursor->recipe.blocks[i];
		__u64 size = block->size & (LINK_BYTES_MAX - 8);
		const __u64 *words = (__u64 *)(walk->bytes + (block->pointer_at & (LINK_BYTES_MAX - 8)));
		__u64 pointer = words[0], string_size = words[1] + (pointer & RECIPE_TAG_BITS);

		read_user(other, walk->bytes + at,
			  size_to_read(size, string_size, cursor->recipe.string_blocks >> i),
			  member_address(pointer & ~RECIPE_TAG_BITS, block->offset));
		at = (at + size) & (LINK_BYTES_MAX - 8);
	}
	cursor->next = record_after(other, cursor, cursor->next);
	cursor->count--;
	return 0;
}

__noinline int read_own_link(struct chain_walk *walk)
{
	return walk ? read_link(NULL, walk) : 0;
}

static __always_inline long write_link(struct walk_job *job)
{
	__u64 size = job->walk->link.size & (2 * LINK_BYTES_MAX - 1);

	bpf_dynptr_write(job->record, job->walk->offset, job->walk->bytes, size, 0);
	job->walk->offset += size;
	return 0;
}

static long copy_own_link(__u64 index, struct walk_job *job)
{
	(void)index;
	read_own_link(job->walk);
	return write_link(job);
}

static long copy_other_link(__u64 index, struct walk_job *job)
{
	(void)index;
	__builtin_assume(job->other);
	read_link(job->other, job->walk);
	return write_link(job);
}

static __always_inline void put_chains(struct task_struct *other, struct chain_walk *walk,
				       struct bpf_dynptr *record, __u32 offset)
{
	struct walk_job job = { other, walk, record };

	walk->offset = offset;
	bpf_loop(walk->cursors[RECIPE_FRAMES].count + walk->cursors[RECIPE_LABELS].count,
		 other ? copy_other_link : copy_own_link, &job, 0);
}
