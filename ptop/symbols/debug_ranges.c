#include "ptop/symbols/debug_ranges.h"

#include <dwarf.h>

static struct reader find_list(const struct unit *unit, struct form_value value)
{
	uint64_t offset = value.number;

	if (value.form == DW_FORM_rnglistx) {
		uint64_t base = die_number(&unit->root, FIELD_RNGLISTS_BASE);
		struct reader in =
			debug_sections_at(unit->sections, DEBUG_RNGLISTS, base + offset * unit->offset_size);

		offset = base + reader_number(&in, unit->offset_size);
		if (in.failed)
			return in;
	}
	return debug_sections_at(unit->sections, unit->version >= 5 ? DEBUG_RNGLISTS : DEBUG_RANGES, offset);
}

struct code_ranges code_ranges_of(const struct unit *unit, const struct die *die)
{
	struct code_ranges ranges = { unit };

	if (die_has(die, FIELD_RANGES)) {
		ranges.list = find_list(unit, die->values[FIELD_RANGES]);
		ranges.base = unit_address(unit, die_value(&unit->root, FIELD_LOW_PC));
	} else if (die_has(die, FIELD_HIGH_PC)) {
		ranges.is_single = true;
		ranges.low = unit_address(unit, die_value(die, FIELD_LOW_PC));
		ranges.high = unit_address(unit, die->values[FIELD_HIGH_PC])
				      ?: ranges.low + die->values[FIELD_HIGH_PC].number;
	}
	return ranges;
}

static void set_base(struct code_ranges *ranges, uint64_t base)
{
	ranges->base = base;
	ranges->is_base_discarded = base && base < ranges->unit->sections->code_start;
	/* Before DWARF 5, a base of 0 may also mean that absolute addresses follow. */
	ranges->is_base_discarded |= (!base && ranges->unit->version >= 5) || base >= UINT64_MAX - 1;
}

static void set_offsets(struct code_ranges *ranges, uint64_t low, uint64_t high)
{
	if (!ranges->is_base_discarded) {
		ranges->low = ranges->base + low;
		ranges->high = ranges->base + high;
	}
}

static bool read_pair(struct code_ranges *ranges)
{
	uint64_t first = reader_u64(&ranges->list), second = reader_u64(&ranges->list);

	if (first == UINT64_MAX)
		set_base(ranges, second);
	else
		set_offsets(ranges, first, second);
	return first || second;
}

static uint64_t read_address(struct code_ranges *ranges, bool is_index)
{
	return unit_address(ranges->unit, unit_read_value(ranges->unit, &ranges->list,
							  is_index ? DW_FORM_addrx : DW_FORM_addr));
}

static bool read_entry(struct code_ranges *ranges)
{
	uint8_t kind = reader_u8(&ranges->list);
	bool is_index = kind < DW_RLE_offset_pair;
	uint64_t low;

	switch (kind) {
	case DW_RLE_base_addressx:
	case DW_RLE_base_address:
		set_base(ranges, read_address(ranges, is_index));
		return true;
	case DW_RLE_startx_endx:
	case DW_RLE_start_end:
		ranges->low = read_address(ranges, is_index);
		ranges->high = read_address(ranges, is_index);
		return true;
	case DW_RLE_startx_length:
	case DW_RLE_start_length:
		ranges->low = read_address(ranges, is_index);
		ranges->high = ranges->low + reader_varint(&ranges->list);
		return true;
	case DW_RLE_offset_pair:
		low = reader_varint(&ranges->list);
		set_offsets(ranges, low, reader_varint(&ranges->list));
		return true;
	default:
		return false;
	}
}

static bool is_kept(const struct code_ranges *ranges)
{
	return ranges->low >= ranges->unit->sections->code_start && ranges->low < ranges->high;
}

bool code_ranges_next(struct code_ranges *ranges)
{
	struct debug_sections *sections = ranges->unit->sections;

	if (ranges->is_single) {
		ranges->is_single = false;
		return is_kept(ranges);
	}
	while (reader_left(&ranges->list) && lookup_spend(sections->lookup, 4)) {
		ranges->low = ranges->high = 0;
		if (!(ranges->unit->version >= 5 ? read_entry(ranges) : read_pair(ranges)) ||
		    ranges->list.failed)
			break;
		if (is_kept(ranges))
			return true;
	}
	if (ranges->list.failed)
		debug_sections_warn_damaged(sections);
	return false;
}
