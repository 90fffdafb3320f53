#include "ptop/runtimes/v8/translations.h"

#include "common/reader.h"

enum {
	FRAME_WITH_RETURN,
	FRAME_WITHOUT_RETURN,
	BEGIN_WITHOUT_FEEDBACK = 14,
	BEGIN_WITH_FEEDBACK,
	/* That many operations are those in the same places of an earlier translation. */
	MATCH = 44,
	SHORT_MATCH, /* and up, with the count in the opcode */
};

static const char operand_counts[] = "643321343331003311101111111111111111101111121";
_Static_assert(sizeof(operand_counts) - 1 == SHORT_MATCH, "one digit for each opcode");

struct safepoints {
	uint32_t count;
	bool can_deoptimize;
	size_t pc_size, index_size, row_size;
};

/* A row has a pc, perhaps an index and a second pc, one more byte, and a set of registers. */
static struct safepoints describe_safepoints(const uint8_t *header)
{
	struct reader in = reader_over(header + sizeof(uint32_t), 2 * sizeof(uint32_t));
	uint32_t count = reader_u32(&in), sizes = reader_u32(&in);
	struct safepoints table = { count, sizes & 1, sizes >> 4 & 7, sizes >> 7 & 7 };

	table.row_size = 2 * table.pc_size + table.index_size + 1 + (sizes >> 1 & 7);
	return table;
}

uint64_t v8_safepoints_size(const uint8_t header[V8_SAFEPOINTS_HEADER_BYTES])
{
	struct safepoints table = describe_safepoints(header);

	return table.can_deoptimize ? table.count * table.row_size : 0;
}

int64_t v8_safepoint_at(const uint8_t header[V8_SAFEPOINTS_HEADER_BYTES], const uint8_t *rows,
			uint64_t offset)
{
	struct safepoints table = describe_safepoints(header);

	for (size_t i = 0; table.can_deoptimize && i < table.count; i++) {
		struct reader in = reader_over(rows + i * table.row_size, table.row_size);
		uint64_t pc = reader_number(&in, table.pc_size), index = reader_number(&in, table.index_size);

		/* The second is where it returns to once it is to be deoptimized. Like the index, it counts
		 * from 1. */
		if (pc == offset || reader_number(&in, table.pc_size) == offset + 1)
			return (int64_t)index - 1;
	}
	return -1;
}

int64_t v8_branch_distance(const uint8_t code[V8_BRANCH_BYTES])
{
	struct reader in = reader_over(code, V8_BRANCH_BYTES);

#if defined(__x86_64__)
	return (reader_u16(&in) & 0xf0ff) == 0x800f ? V8_BRANCH_BYTES + (int64_t)(int32_t)reader_u32(&in) : 0;
#elif defined(__aarch64__)
	uint32_t word = reader_u32(&in);

	return (word & 0xff000010) == 0x54000000 ? (int64_t)((int32_t)(word << 8) >> 13) * 4 : 0;
#endif
}

struct operation {
	uint8_t opcode;
	uint32_t operands[2];
};

static struct operation read_operation(struct reader *in)
{
	struct operation operation = { reader_u8(in) };

	if (operation.opcode >= SHORT_MATCH)
		return (struct operation){ MATCH, { operation.opcode - SHORT_MATCH } };
	for (int i = 0; i < operand_counts[operation.opcode] - '0'; i++) {
		uint32_t operand = reader_varint(in);

		if (i < (int)ARRAY_SIZE(operation.operands))
			operation.operands[i] = operand;
	}
	return operation;
}

static bool begins(struct operation operation)
{
	return operation.opcode == BEGIN_WITHOUT_FEEDBACK || operation.opcode == BEGIN_WITH_FEEDBACK;
}

static int32_t with_sign(uint32_t operand)
{
	return operand & 1 ? -(int32_t)(operand >> 1) : (int32_t)(operand >> 1);
}

size_t v8_translation_frames(const struct buffer *table, size_t start, struct v8_translated_frame *frames,
			     size_t count_max)
{
	struct reader in = reader_over(table->items, table->count), earlier = in;
	size_t count = 0, matched = 0;

	reader_take(&in, start);

	struct operation operation = read_operation(&in);

	if (!begins(operation))
		return 0;
	reader_take(&earlier, start - operation.operands[0]);
	read_operation(&earlier);
	while (!in.failed && (matched || reader_left(&in))) {
		struct operation twin = read_operation(&earlier);

		if (!matched && (operation = read_operation(&in)).opcode == MATCH)
			matched = operation.operands[0];
		if (matched) {
			if (earlier.failed)
				return 0;
			matched--;
			operation = twin;
		}
		if (begins(operation))
			break;
		if (operation.opcode > FRAME_WITHOUT_RETURN)
			continue;
		if (count == count_max)
			return 0;
		frames[count++] = (struct v8_translated_frame){ with_sign(operation.operands[0]),
								with_sign(operation.operands[1]) };
	}
	return in.failed ? 0 : count;
}
