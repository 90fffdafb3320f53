#include "ptop/runtimes/v8/positions.h"

#include "common/reader.h"

/* Four opcodes only widen the next one's operands: twice if they are even, and four times if they are odd. */
#define PREFIX_COUNT 4

/* A bit for code that is not JavaScript, 30 for the offset and 16 for the call. Both count from 1. */
struct v8_position v8_position_unpack(uint64_t packed)
{
	return (struct v8_position){ packed & 1 ? -1 : (int32_t)(packed >> 1 & 0x3fffffff) - 1,
				     (uint16_t)(packed >> 31) - 1 };
}

/* Each row is two differences. The low bits of the first are flags, and the second's is its sign. */
struct v8_position v8_position_at(const struct v8_layout *layout, const struct buffer *table, int64_t offset)
{
	struct reader in = reader_over(table->items, table->count);
	uint64_t packed = 0;
	int64_t reached = -1;

	while (reader_left(&in)) {
		uint32_t step = reader_varint(&in);
		uint64_t change = reader_varint(&in);

		reached += step >> (1 + layout->marks_breakable_positions);
		if (in.failed || reached > offset)
			break;
		packed += change >> 1 ^ -(change & 1);
	}
	return v8_position_unpack(in.failed ? 0 : packed);
}

static void skip_bytecode(const struct v8_layout *layout, struct reader *in)
{
	size_t opcode = reader_u8(in), scale = 0;

	if (opcode < PREFIX_COUNT) {
		scale = 1 + opcode % 2;
		opcode = reader_u8(in);
	}
	if (opcode >= layout->opcode_count)
		return reader_fail(in);
	reader_take(in, layout->opcode_sizes[scale * layout->opcode_count + opcode] - (size_t)1);
}

/* The table has the size of the prologue, and then that of each bytecode's machine code. */
int64_t v8_baseline_bytecode(const struct v8_layout *layout, const struct buffer *table,
			     const struct buffer *bytecode, uint64_t offset)
{
	struct reader sizes = reader_over(table->items, table->count),
		      in = reader_over(bytecode->items, bytecode->count);
	uint64_t end = reader_varint(&sizes);

	if (offset < end)
		return -1;
	while ((end += reader_varint(&sizes)) <= offset && !sizes.failed && !in.failed)
		skip_bytecode(layout, &in);
	return sizes.failed || in.failed ? -1 : in.at - bytecode->items;
}
