/* Protobuf messages to and from their JSON form, for any schema. */
#pragma once

#include "common/arena.h"
#include "common/error.h"
#include "common/vec.h"

/*
 * The message lives as long as the arena. A field goes by its own name or in lowerCamelCase, and unknown ones
 * are passed over. -EBADMSG names the fault; -EFBIG means that the arena or the count of values is exceeded.
 */
int message_from_json(struct arena *arena, const ProtobufCMessageDescriptor *type, const void *text,
		      size_t size, void **ret, struct error *error);

/* Appends to `out`. Bytes are written as text, since the only ones in a reply are pprof's strings. */
int message_to_json(const ProtobufCMessage *message, struct buffer *out);
