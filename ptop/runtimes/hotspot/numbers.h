/* The VM's compressed numbers, as in tables of lines and of inlined calls. */
#pragma once

#include "common/reader.h"

#define VM_NUMBER_BYTES_MAX 5

/* Each byte weighs 64 times the last, and one under 192 ends the number. From 20 on, no byte is 0. */
static inline uint32_t vm_read_number(struct reader *in, unsigned int version)
{
	uint32_t sum = 0;

	for (unsigned int i = 0; i < VM_NUMBER_BYTES_MAX; i++) {
		uint32_t byte = reader_u8(in);

		sum += (byte - (version >= 20)) << (6 * i);
		if (byte < 192)
			break;
	}
	return sum;
}

/* The lowest bit is the sign. The result wraps, so that it can be added. */
static inline uint32_t vm_read_difference(struct reader *in, unsigned int version)
{
	uint32_t number = vm_read_number(in, version);

	return number >> 1 ^ -(number & 1);
}
