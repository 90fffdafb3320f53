/* Bodies that are one protobuf message or its JSON, as the Connect protocol and OTLP send them. */
#pragma once

#include "common/arena.h"
#include "common/reader.h"
#include "witness/hub/route.h"

/* Refuses any Content-Encoding but gzip, which is told by its first bytes whatever the header says. */
int connect_check_encoding(const struct call *call, struct error *error);

/* Reads the unpacked body in the call's content type. The message lives as long as the arena. */
int connect_read(const struct call *call, struct reader body, struct arena *arena,
		 const ProtobufCMessageDescriptor *type, void **ret, struct error *error);

/* These reply in the call's content type. The second takes the buffer's memory. */
int connect_reply(struct call *call, const ProtobufCMessage *message, struct error *error);
int connect_reply_packed(struct call *call, const ProtobufCMessageDescriptor *type, struct buffer *packed,
			 struct error *error);
