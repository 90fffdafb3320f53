/*
 * The one bounded reader for bytes that we did not write. Reading past the end yields zeros and sets
 * `failed` for good, so a decoder reads a whole structure and checks once. Numbers are little-endian.
 */
#pragma once

#include "common/base.h"

struct reader {
	const uint8_t *at, *end;
	bool failed;
};

static inline struct reader reader_over(const void *bytes, size_t size)
{
	return (struct reader){ bytes, size ? (const uint8_t *)bytes + size : bytes, false };
}

static inline size_t reader_left(const struct reader *in)
{
	return in->end - in->at;
}

/* Whether all of the input, and no more, was read. */
static inline bool reader_at_end(const struct reader *in)
{
	return !in->failed && in->at == in->end;
}

static inline void reader_fail(struct reader *in)
{
	in->failed = true;
	in->at = in->end;
}

/* The next `size` bytes, or NULL. */
static inline const uint8_t *reader_take(struct reader *in, size_t size)
{
	const uint8_t *taken = in->at;

	if (in->failed || size > reader_left(in)) {
		reader_fail(in);
		return NULL;
	}
	in->at += size;
	return taken;
}

/* An unsigned number of 1 to 8 bytes. */
static inline uint64_t reader_number(struct reader *in, size_t size)
{
	const uint8_t *bytes = reader_take(in, size);
	uint64_t value = 0;

	if (bytes)
		memcpy(&value, bytes, size);
	return value;
}

#define reader_u8(in) ((uint8_t)reader_number(in, 1))
#define reader_u16(in) ((uint16_t)reader_number(in, 2))
#define reader_u32(in) ((uint32_t)reader_number(in, 4))
#define reader_u64(in) reader_number(in, 8)

/* Seven bits a byte, low group first. */
static inline uint64_t reader_varint(struct reader *in)
{
	uint64_t value = 0;

	for (unsigned int shift = 0; shift < 64; shift += 7) {
		uint8_t byte = reader_u8(in);

		value |= (uint64_t)(byte & 0x7f) << shift;
		if (!(byte & 0x80))
			return value;
	}
	reader_fail(in);
	return 0;
}
