#include "common/arena.h"

#include "common/meter.h"

#define BLOCK_SIZE (64 * KIB)
#define ALIGNMENT 8

struct arena_block {
	struct arena_block *older;
	uint8_t bytes[];
};

static bool add_block(struct arena *arena, size_t wanted)
{
	size_t allowed = arena->limit - arena->taken, size = MIN(MAX(wanted, BLOCK_SIZE), allowed);

	if (wanted > allowed)
		return false;
	meter_note(size);

	struct arena_block *block = malloc(sizeof(*block) + size);

	if (!block)
		return false;
	block->older = arena->newest;
	arena->newest = block;
	arena->at = block->bytes;
	arena->left = size;
	arena->taken += size;
	return true;
}

void *arena_allocate(struct arena *arena, size_t size)
{
	size_t padded = roundup(MAX(size, 1), ALIGNMENT);

	if (size > arena->limit || (padded > arena->left && !add_block(arena, padded))) {
		arena->exhausted = true;
		return NULL;
	}
	arena->at += padded;
	arena->left -= padded;
	return arena->at - padded;
}

void arena_free(struct arena *arena)
{
	while (arena->newest) {
		struct arena_block *block = arena->newest;

		arena->newest = block->older;
		free(block);
	}
	*arena = (struct arena){ .limit = arena->limit };
}

void arena_reset(struct arena *arena)
{
	if (!arena->newest || arena->newest->older) {
		arena_free(arena);
		return;
	}
	arena->at = arena->newest->bytes;
	arena->left = arena->taken;
	arena->exhausted = false;
}

static void *allocate(void *arena, size_t size)
{
	return arena_allocate(arena, size);
}

static void keep(void *arena, void *pointer)
{
	(void)arena;
	(void)pointer;
}

void *arena_unpack(struct arena *arena, const ProtobufCMessageDescriptor *type, const void *bytes,
		   size_t size)
{
	ProtobufCAllocator allocator = { allocate, keep, arena };

	return protobuf_c_message_unpack(type, &allocator, size, bytes);
}
