/* A thread at one instant, as a probe copied it. It points into the record. */
#pragma once

#include "bpf/record.h"
#include "common/base.h"

#define SNAPSHOT_STACKS_MAX 2

struct stack_copy {
	uint64_t address;
	const uint8_t *bytes;
	size_t size;
};

/* What one recipe copied: links of one size, innermost first. */
struct chain_copy {
	const uint8_t *bytes;
	size_t link_size, count;
};

struct snapshot {
	struct sample_record header;
	const uint8_t *kernel_frames; /* ids of 8 bytes each */
	size_t kernel_depth;
	bool has_user_state;
	struct user_state user;
	struct stack_copy stacks[SNAPSHOT_STACKS_MAX];
	size_t stack_count;
	struct chain_copy chains[RECIPE_SLOT_COUNT];
};

/* Returns -EBADMSG for a malformed record. */
int snapshot_decode(const void *record, size_t size, struct snapshot *ret);

/* Reads a word of stack. Returns false, leaving `ret` alone, outside what was copied. */
static inline bool snapshot_read(const struct snapshot *snapshot, uint64_t address, uint64_t *ret)
{
	for (size_t i = 0; i < snapshot->stack_count; i++) {
		const struct stack_copy *stack = &snapshot->stacks[i];
		uint64_t offset = address - stack->address;

		if (offset < stack->size && stack->size - offset >= sizeof(*ret)) {
			memcpy(ret, stack->bytes + offset, sizeof(*ret));
			return true;
		}
	}
	return false;
}
