/* One unit of .debug_info (DWARF 2 to 5), and its entries (DIEs). */
#pragma once

#include "ptop/symbols/debug_sections.h"

/* The attributes that we keep. */
enum field {
	FIELD_OTHER,
	FIELD_SIBLING,
	FIELD_NAME,
	FIELD_LINKAGE_NAME,
	FIELD_LOW_PC,
	FIELD_HIGH_PC,
	FIELD_RANGES,
	FIELD_ORIGIN, /* the abstract origin or the specification */
	FIELD_DECL_LINE,
	FIELD_CALL_FILE,
	FIELD_CALL_LINE,
	FIELD_STMT_LIST,
	FIELD_COMP_DIR,
	FIELD_LANGUAGE,
	FIELD_STR_OFFSETS_BASE,
	FIELD_ADDR_BASE,
	FIELD_RNGLISTS_BASE,
	FIELD_COUNT
};

#define FIELD_BIT(field) (1u << (field))
#define ALL_FIELDS UINT32_MAX
#define CODE_FIELDS (FIELD_BIT(FIELD_LOW_PC) | FIELD_BIT(FIELD_RANGES))

struct form_value {
	uint16_t form;
	union {
		uint64_t number;
		const char *text; /* for DW_FORM_string */
	};
};

struct die {
	uint16_t tag; /* 0 for the end of a list of children */
	bool has_children;
	uint32_t fields; /* which of `values` are set */
	struct form_value values[FIELD_COUNT];
};

/* The place of a DIE, in this file or in its alt file. */
struct die_place {
	struct debug_sections *sections;
	uint64_t offset;
};

/* A DIE that lends its name to those inside it. */
struct naming_die {
	uint64_t offset, end;
	uint32_t parent; /* index plus one, or 0 */
};

/* A zeroed one is closed. */
struct unit {
	struct debug_sections *sections;
	uint64_t offset, end;
	struct reader entries; /* those after the root */
	uint16_t version;
	uint8_t offset_size;
	struct die root;
	struct reader unread_shapes;
	vec_of(struct die_shape) shapes; /* DWARF's abbreviations, by code */
	vec_of(struct attribute_shape) attributes;
	vec_of(struct naming_die) naming_dies; /* filled on demand by debug_names.c */
	bool has_naming_dies;
};

/* Reuses the memory of `unit`, which may be open. Warns and returns false for a damaged unit. */
bool unit_open(struct unit *unit, struct debug_sections *sections, uint64_t offset);
void unit_free(struct unit *unit);

/* For `in`, a reader of the unit's entries. */
static inline uint64_t unit_position(const struct unit *unit, const struct reader *in)
{
	return unit->end - reader_left(in);
}

static inline struct reader unit_entries_at(const struct unit *unit, uint64_t offset)
{
	return reader_from(unit->entries, offset - unit_position(unit, &unit->entries));
}

/*
 * Reads the next DIE. One with none of the `wanted` fields may be passed over, with its `fields` left zero.
 * Returns false at the unit's end and, with a warning, on damage.
 */
bool unit_read_die(struct unit *unit, struct reader *in, uint32_t wanted, struct die *die);

struct form_value unit_read_value(const struct unit *unit, struct reader *in, uint16_t form);

/* These yield "" or 0 for a value of the wrong kind. */
const char *unit_string(const struct unit *unit, struct form_value value);
uint64_t unit_address(const struct unit *unit, struct form_value value);
struct die_place unit_reference(const struct unit *unit, struct form_value value);

static inline bool die_has(const struct die *die, enum field field)
{
	return die->fields & FIELD_BIT(field);
}

static inline struct form_value die_value(const struct die *die, enum field field)
{
	return die_has(die, field) ? die->values[field] : (struct form_value){};
}

static inline uint64_t die_number(const struct die *die, enum field field)
{
	return die_value(die, field).number;
}
