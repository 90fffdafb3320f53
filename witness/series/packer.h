/* Writes what common/reader.h reads. Running out of memory sets `failed` for good, so callers check once. */
#pragma once

#include "common/reader.h"
#include "common/vec.h"

#define VARINT_SIZE_MAX 10

/* A zeroed one is empty. */
struct packer {
	struct buffer bytes;
	bool failed;
};

#define auto_packer auto_free

static inline void pack_raw(struct packer *out, const void *bytes, size_t size)
{
	out->failed |= buffer_append(&out->bytes, bytes, size) < 0;
}

static inline void pack_number(struct packer *out, uint64_t number)
{
	if (vec_reserve(&out->bytes, VARINT_SIZE_MAX) < 0) {
		out->failed = true;
		return;
	}

	uint8_t *at = out->bytes.items + out->bytes.count;

	for (; number >= 0x80; number >>= 7)
		*at++ = number | 0x80;
	*at++ = number;
	out->bytes.count = at - out->bytes.items;
}

/* With its size in front. */
static inline void pack_part(struct packer *out, const struct packer *part)
{
	out->failed |= part->failed;
	pack_number(out, part->bytes.count);
	pack_raw(out, part->bytes.items, part->bytes.count);
}

static inline struct reader unpack_bytes(struct reader *in, size_t size)
{
	const uint8_t *bytes = reader_take(in, size);

	return in->failed ? (struct reader){ .failed = true } : reader_over(bytes, size);
}

static inline struct reader unpack_part(struct reader *in)
{
	return unpack_bytes(in, reader_varint(in));
}

static inline struct reader packer_reader(const struct packer *packer)
{
	return reader_over(packer->bytes.items, packer->bytes.count);
}
