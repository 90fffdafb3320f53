#include "ptop/runtimes/python/lines.h"

#define NO_LINE_IN_3_10 (-128)

enum location_kind {
	LOCATION_SAME_LINE = 10, /* it and the next two add 0, 1 and 2; those before it add nothing */
	LOCATION_NO_COLUMNS = 13,
	LOCATION_LONG,
	LOCATION_NONE,
};

/* Pairs of steps: in the bytecode, and then in the source. */
static uint32_t line_in_3_9(struct reader table, uint32_t line, uint64_t offset)
{
	for (uint64_t start = 0; reader_left(&table) >= 2 && (start += reader_u8(&table)) <= offset;)
		line += (int8_t)reader_u8(&table);
	return line;
}

/* Pairs of a range's length and its step in the source. */
static uint32_t line_in_3_10(struct reader table, uint32_t line, uint64_t offset)
{
	for (uint64_t end = 0; reader_left(&table) >= 2;) {
		end += reader_u8(&table);

		int8_t step = reader_u8(&table);

		line += step == NO_LINE_IN_3_10 ? 0 : step;
		if (offset < end)
			return step == NO_LINE_IN_3_10 ? 0 : line;
	}
	return 0;
}

/* Six bits a byte, low group first, with the sign in the lowest bit. */
static int32_t read_step(struct reader *table)
{
	uint32_t value = 0, byte = 0x40;

	for (unsigned int shift = 0; (byte & 0x40) && shift < 32; shift += 6)
		value |= ((byte = reader_u8(table)) & 0x3f) << shift;
	return value & 1 ? -(int32_t)(value >> 1) : (int32_t)(value >> 1);
}

/* Only an entry's first byte has its top bit set. It holds the kind, and the length in instructions less one.
 */
static uint32_t line_in_locations(struct reader table, uint32_t line, uint64_t offset)
{
	for (uint64_t end = 0; reader_left(&table);) {
		uint8_t first = reader_u8(&table), kind = first >> 3 & 0xf;

		if (!(first & 0x80))
			continue;
		if (kind == LOCATION_NO_COLUMNS || kind == LOCATION_LONG)
			line += read_step(&table);
		else if (kind > LOCATION_SAME_LINE && kind < LOCATION_NO_COLUMNS)
			line += kind - LOCATION_SAME_LINE;
		end += 2 * ((first & 7) + 1);
		if (offset < end)
			return kind == LOCATION_NONE ? 0 : line;
	}
	return 0;
}

uint32_t python_line_at(int minor, struct reader table, uint32_t first_line, uint64_t offset)
{
	return (minor == 9    ? line_in_3_9
		: minor == 10 ? line_in_3_10
			      : line_in_locations)(table, first_line, offset);
}
