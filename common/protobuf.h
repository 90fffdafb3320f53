/* Writing protobuf. common/arena.h reads it. */
#pragma once

#include <protobuf-c/protobuf-c.h>

#include "common/vec.h"

static inline int protobuf_append(const ProtobufCMessage *message, struct buffer *out)
{
	size_t size = protobuf_c_message_get_packed_size(message);

	if (vec_reserve(out, size + 1) < 0)
		return -ENOMEM;
	out->count += protobuf_c_message_pack(message, out->items + out->count);
	return 0;
}
