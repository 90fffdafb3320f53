/* What the DWARF formats need beyond common/reader.h. */
#pragma once

#include "common/reader.h"

static inline int64_t reader_signed_varint(struct reader *in)
{
	const uint8_t *start = in->at;
	uint64_t value = reader_varint(in);
	size_t bits = 7 * (in->at - start);

	return !in->failed && bits < 64 && value >> (bits - 1) ? value | UINT64_MAX << bits : value;
}

/* Yields "" and fails when no NUL is left. */
static inline const char *reader_string(struct reader *in)
{
	size_t length = reader_left(in) ? strnlen((const char *)in->at, reader_left(in)) : 0;

	return (const char *)reader_take(in, length + 1) ?: "";
}

/* A reader of the next `size` bytes alone. */
static inline struct reader reader_split(struct reader *in, uint64_t size)
{
	const uint8_t *bytes = reader_take(in, size);

	return in->failed ? *in : reader_over(bytes, size);
}

/* A copy of the reader, `offset` bytes on. */
static inline struct reader reader_from(struct reader in, uint64_t offset)
{
	reader_take(&in, offset);
	return in;
}

/* A record that starts with its length, in a form that also tells how wide its offsets are. */
static inline struct reader reader_record(struct reader *in, uint8_t *ret_offset_size)
{
	uint32_t length = reader_u32(in);

	*ret_offset_size = length == UINT32_MAX ? 8 : 4;
	return reader_split(in, length == UINT32_MAX ? reader_u64(in) : length);
}
