#include "ptop/symbols/debug_info.h"

#include <dwarf.h>

#include "ptop/symbols/debug_lines.h"
#include "ptop/symbols/debug_names.h"
#include "ptop/symbols/debug_ranges.h"

#define NESTING_MAX 1024

struct walk {
	struct debug_sections *sections;
	struct lookup *lookup;
	struct intern indexed_units; /* offsets of those that .debug_aranges speaks for */
	size_t unclaimed_count;	     /* sites with no unit yet */
	size_t unplaced_count;	     /* sites of `unit` with no function yet */
	struct unit unit;
	struct line_table lines;
	struct debug_names names;
};

static void walk_free(struct walk *walk)
{
	intern_free(&walk->indexed_units);
	unit_free(&walk->unit);
	line_table_free(&walk->lines);
	debug_names_free(&walk->names);
}

static void claim_sites(struct walk *walk, uint64_t unit_offset, uint64_t low, uint64_t high)
{
	lookup_for_range(site, walk->lookup, low, high) {
		if (!site->is_settled && !site->unit) {
			site->unit = unit_offset + 1;
			walk->unclaimed_count--;
		}
	}
}

static void claim_by_index(struct walk *walk)
{
	struct reader index = debug_sections_at(walk->sections, DEBUG_ARANGES, 0);

	while (reader_left(&index) && walk->unclaimed_count) {
		uint8_t offset_size;
		struct reader in = reader_record(&index, &offset_size);
		uint16_t version = reader_u16(&in);
		uint64_t unit_offset = reader_number(&in, offset_size);

		if (version != 2 || reader_u8(&in) != sizeof(uint64_t) || reader_u8(&in) != 0)
			return;
		reader_take(&in, offset_size); /* pads the header to a multiple of a pair */
		if (intern_add(&walk->indexed_units, &unit_offset, sizeof(unit_offset)) < 0)
			return;
		while (reader_left(&in) && lookup_spend(walk->lookup, 4)) {
			uint64_t low = reader_u64(&in), size = reader_u64(&in);

			if (low >= walk->sections->code_start)
				claim_sites(walk, unit_offset, low, low + size);
		}
	}
}

/* Clang writes no index, and one program may mix its units with those of GCC. */
static void claim_by_roots(struct walk *walk)
{
	uint64_t offset, end = 0;

	while (walk->unclaimed_count && debug_sections_find_unit(walk->sections, end, &offset, &end)) {
		if (intern_find(&walk->indexed_units, &offset, sizeof(offset)) >= 0 ||
		    !unit_open(&walk->unit, walk->sections, offset))
			continue;
		for (struct code_ranges ranges = code_ranges_of(&walk->unit, &walk->unit.root);
		     code_ranges_next(&ranges);)
			claim_sites(walk, offset, ranges.low, ranges.high);
	}
}

static uint32_t add_scope(struct walk *walk, uint64_t offset, const struct die *die, uint32_t caller)
{
	struct scope scope = { debug_names_of(&walk->names, &walk->unit, offset, die), .caller = caller };

	if (caller)
		scope.call =
			(struct source_line){ line_table_file(&walk->lines, die_number(die, FIELD_CALL_FILE)),
					      die_number(die, FIELD_CALL_LINE) };
	return lookup_add_scope(walk->lookup, scope);
}

/* Moves the sites that a body covers from the scope of its caller into a new one. Returns that, or 0. */
static uint32_t enter_body(struct walk *walk, uint64_t offset, const struct die *die, uint32_t caller)
{
	uint32_t scope = 0;

	for (struct code_ranges ranges = code_ranges_of(&walk->unit, die); code_ranges_next(&ranges);) {
		lookup_for_range(site, walk->lookup, ranges.low, ranges.high) {
			if (site->unit != walk->unit.offset + 1 || site->scope != caller)
				continue;
			scope = scope ?: add_scope(walk, offset, die, caller);
			if (!scope)
				return 0;
			site->scope = scope;
			walk->unplaced_count -= !caller;
		}
	}
	return scope;
}

static bool skip_children(const struct unit *unit, struct reader *in, const struct die *die)
{
	uint64_t sibling = unit_reference(unit, die_value(die, FIELD_SIBLING)).offset;

	if (sibling <= unit_position(unit, in) || sibling > unit->end)
		return false;
	*in = unit_entries_at(unit, sibling);
	return true;
}

/*
 * A hasty walk jumps over types, and over functions that cover no site. It misses the few functions that are
 * nested in those, such as lambdas. Returns whether it jumped at all.
 */
static bool find_scopes(struct walk *walk, bool is_hasty)
{
	struct unit *unit = &walk->unit;
	struct reader in = unit->entries;
	uint32_t scopes[NESTING_MAX] = { 0 },
		 wanted = CODE_FIELDS | (is_hasty ? FIELD_BIT(FIELD_SIBLING) : 0);
	size_t depth = 0, open_scope_count = 0;
	bool has_jumped = false;
	struct die die;

	for (uint64_t offset = unit_position(unit, &in);
	     (walk->unplaced_count || open_scope_count) && unit_read_die(unit, &in, wanted, &die);
	     offset = unit_position(unit, &in)) {
		uint32_t scope = scopes[depth];

		if (!die.tag && depth)
			open_scope_count -= scopes[depth--] != 0;
		else if (die.tag == DW_TAG_subprogram)
			scope = die.fields & CODE_FIELDS ? enter_body(walk, offset, &die, 0) : 0;
		else if (die.tag == DW_TAG_inlined_subroutine && scope)
			scope = enter_body(walk, offset, &die, scope);
		if (!die.has_children)
			continue;
		if (is_hasty && !scope && die.tag != DW_TAG_namespace && skip_children(unit, &in, &die)) {
			has_jumped = true;
			continue;
		}
		if (++depth == NESTING_MAX)
			break;
		scopes[depth] = scope;
		open_scope_count += scope != 0;
	}
	debug_sections_touch(walk->sections, unit_position(unit, &in) - unit->offset);
	return has_jumped;
}

static void symbolize_unit(struct walk *walk, uint64_t offset, size_t site_count)
{
	if (!unit_open(&walk->unit, walk->sections, offset))
		return;
	line_table_open(&walk->lines, &walk->unit);
	line_table_symbolize(&walk->lines, site_count);
	walk->unplaced_count = site_count;
	if (find_scopes(walk, true) && walk->unplaced_count)
		find_scopes(walk, false);
}

static int compare_offsets(const void *a, const void *b)
{
	return compare_numbers(*(const uint64_t *)a, *(const uint64_t *)b);
}

void debug_info_symbolize(struct debug_sections *sections)
{
	struct lookup *lookup = sections->lookup;
	auto_release(walk_free) struct walk walk = { sections, lookup };
	auto_vec vec_of(uint64_t) offsets = {}; /* of each site's unit */

	lookup_for_each(site, lookup)
		walk.unclaimed_count += !site->is_settled;
	claim_by_index(&walk);
	claim_by_roots(&walk);
	lookup_for_each(site, lookup)
		if (site->unit && vec_push(&offsets, site->unit - 1) < 0)
			lookup->is_out_of_memory = true;
	vec_sort(&offsets, compare_offsets);
	for (size_t first = 0, next = 1; first < offsets.count; next++) {
		if (next < offsets.count && offsets.items[next] == offsets.items[first])
			continue;
		symbolize_unit(&walk, offsets.items[first], next - first);
		first = next;
	}
}
