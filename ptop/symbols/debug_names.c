#include "ptop/symbols/debug_names.h"

#include <dwarf.h>
#include <stdio.h>

#include "ptop/symbols/demangle.h"

#define REFERENCES_MAX 8
#define QUALIFIERS_MAX 32
#define NESTING_MAX 1024

struct query {
	struct debug_names *names;
	struct unit *unit; /* the one being walked */
	struct lookup *lookup;
};

/* What a DIE and those that it refers to say together. */
struct declaration {
	const char *name, *linkage_name;
	struct die_place named_at;
	uint32_t line;
	uint16_t tag;
};

static bool holds(const struct unit *unit, struct die_place place)
{
	return unit->sections == place.sections && place.offset >= unit->offset && place.offset < unit->end;
}

/* Valid until the next call. */
static struct unit *unit_holding(struct query *query, struct die_place place)
{
	struct debug_names *names = query->names;
	uint64_t start, end;

	if (!place.sections)
		return NULL;
	if (holds(query->unit, place))
		return query->unit;
	for (size_t i = 0; i < OTHER_UNIT_COUNT; i++)
		if (holds(&names->other_units[i], place))
			return &names->other_units[i];
	if (!debug_sections_find_unit(place.sections, place.offset, &start, &end))
		return NULL;

	struct unit *unit = &names->other_units[names->opened_count++ % OTHER_UNIT_COUNT];

	return unit_open(unit, place.sections, start) ? unit : NULL;
}

static struct declaration read_declaration(struct query *query, struct die_place place)
{
	struct declaration found = { "", "", place };
	struct unit *unit;
	struct die die;

	for (size_t i = 0; i < REFERENCES_MAX && (unit = unit_holding(query, place)); i++) {
		struct reader in = unit_entries_at(unit, place.offset);

		if (!unit_read_die(unit, &in, ALL_FIELDS, &die))
			break;
		if (die_has(&die, FIELD_NAME)) {
			found.name = unit_string(unit, die.values[FIELD_NAME]);
			found.named_at = place;
		}
		if (!found.linkage_name[0])
			found.linkage_name = unit_string(unit, die_value(&die, FIELD_LINKAGE_NAME));
		found.line = found.line ?: die_number(&die, FIELD_DECL_LINE);
		found.tag = die.tag;
		place = unit_reference(unit, die_value(&die, FIELD_ORIGIN));
	}
	return found;
}

static bool lends_name(uint16_t tag)
{
	return tag == DW_TAG_namespace || tag == DW_TAG_structure_type || tag == DW_TAG_class_type ||
	       tag == DW_TAG_union_type || tag == DW_TAG_subprogram;
}

/* A DIE does not know its parent, so this takes a walk over the whole unit. */
static void list_naming_dies(struct unit *unit)
{
	uint32_t enclosing[NESTING_MAX] = { 0 };
	struct reader in = unit->entries;
	size_t depth = 0;
	struct die die;

	unit->has_naming_dies = true;
	for (uint64_t offset = unit_position(unit, &in); unit_read_die(unit, &in, 0, &die);
	     offset = unit_position(unit, &in)) {
		if (die.has_children) {
			struct naming_die naming = { offset, unit->end, enclosing[depth] };

			if (++depth == NESTING_MAX ||
			    (lends_name(die.tag) && vec_push(&unit->naming_dies, naming) < 0))
				return;
			enclosing[depth] = lends_name(die.tag) ? unit->naming_dies.count : naming.parent;
		} else if (!die.tag && depth) {
			if (enclosing[depth] != enclosing[depth - 1])
				unit->naming_dies.items[enclosing[depth] - 1].end = offset;
			depth--;
		}
	}
}

static struct die_place find_parent(struct query *query, struct die_place place)
{
	struct unit *unit = unit_holding(query, place);
	size_t before = 0;

	if (!unit)
		return (struct die_place){};
	if (!unit->has_naming_dies)
		list_naming_dies(unit);

	const struct naming_die *dies = unit->naming_dies.items;

	for (size_t left = unit->naming_dies.count + 1; left > 1; left -= left / 2)
		if (dies[before + left / 2 - 1].offset < place.offset)
			before += left / 2;
	while (before && dies[before - 1].end <= place.offset)
		before = dies[before - 1].parent;
	return before ? (struct die_place){ unit->sections, dies[before - 1].offset } : (struct die_place){};
}

static bool has_qualified_names(const struct unit *unit)
{
	uint64_t language = die_number(&unit->root, FIELD_LANGUAGE);

	return language == DW_LANG_C_plus_plus || language == DW_LANG_C_plus_plus_03 ||
	       language == DW_LANG_C_plus_plus_11 || language == DW_LANG_C_plus_plus_14 ||
	       language == DW_LANG_Rust;
}

static struct source_function name_place(struct query *query, struct die_place place, size_t depth);

/* GCC gives no linkage name to what is local to a unit, such as a lambda or a static function. */
static uint32_t qualify(struct query *query, const struct declaration *declaration, size_t depth)
{
	const char *name = declaration->name;
	char text[SYMBOL_NAME_SIZE];

	if (!name[0] && depth)
		name = declaration->tag == DW_TAG_namespace ? "(anonymous namespace)" : "{unnamed type}";
	if (!name[0] || !has_qualified_names(query->unit) || depth == QUALIFIERS_MAX)
		return lookup_intern(query->lookup, name);

	uint32_t parent = name_place(query, find_parent(query, declaration->named_at), depth + 1).name;

	snprintf(text, sizeof(text), "%s%s%s", lookup_string(query->lookup, parent), parent ? "::" : "",
		 name);
	return lookup_intern(query->lookup, text);
}

static struct source_function name_declaration(struct query *query, struct declaration declaration,
					       size_t depth)
{
	struct source_function function = { .start_line = declaration.line };
	const char *linkage_name = declaration.linkage_name;
	char text[SYMBOL_NAME_SIZE];

	/* A linkage name that is not mangled is an internal alias, as in glibc. */
	if (demangle(linkage_name, text) || !declaration.name[0])
		function.name = lookup_intern(query->lookup, text);
	function.name = function.name ?: qualify(query, &declaration, depth);
	function.system_name = linkage_name[0] ? lookup_intern(query->lookup, linkage_name) : function.name;
	return function;
}

static struct source_function name_place(struct query *query, struct die_place place, size_t depth)
{
	struct debug_names *names = query->names;

	if (!place.sections)
		return (struct source_function){};

	int id = vec_reserve(&names->functions, 1) ?: intern_add(&names->places, &place, sizeof(place));

	if (id < 0) {
		query->lookup->is_out_of_memory = true;
		return (struct source_function){};
	}
	if ((size_t)id == names->functions.count) {
		/* Entered first, so that a loop of references ends here. */
		names->functions.items[names->functions.count++] = (struct source_function){};

		struct source_function function =
			name_declaration(query, read_declaration(query, place), depth);

		names->functions.items[id] = function;
		debug_sections_touch(place.sections, 0);
	}
	return names->functions.items[id];
}

struct source_function debug_names_of(struct debug_names *names, struct unit *unit, uint64_t offset,
				      const struct die *die)
{
	struct query query = { names, unit, unit->sections->lookup };
	struct die_place place = { unit->sections, offset };

	/* The many copies of an inlined function share the work through their origin. */
	if (die->tag == DW_TAG_inlined_subroutine && die_has(die, FIELD_ORIGIN))
		place = unit_reference(unit, die->values[FIELD_ORIGIN]);
	return name_place(&query, place, 0);
}

void debug_names_free(struct debug_names *names)
{
	intern_free(&names->places);
	vec_free(&names->functions);
	for (size_t i = 0; i < OTHER_UNIT_COUNT; i++)
		unit_free(&names->other_units[i]);
}
