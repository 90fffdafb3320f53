/* Memory that is freed all at once and never passes a limit, for decoding what others wrote. */
#pragma once

#include <protobuf-c/protobuf-c.h>

#include "common/base.h"

/* Set `limit` and leave the rest zero. */
struct arena {
	size_t limit, taken;
	struct arena_block *newest;
	uint8_t *at;
	size_t left;
	bool exhausted; /* an allocation has failed */
};

/* Aligned to 8 bytes and not cleared. NULL past the limit. */
void *arena_allocate(struct arena *arena, size_t size);

/* Ends the life of all that was allocated, and keeps some memory to use again. */
void arena_reset(struct arena *arena);

void arena_free(struct arena *arena);
#define auto_arena auto_release(arena_free)

/* Decodes a protobuf message that lives as long as the arena. On NULL, `exhausted` tells why. */
void *arena_unpack(struct arena *arena, const ProtobufCMessageDescriptor *type, const void *bytes,
		   size_t size);
