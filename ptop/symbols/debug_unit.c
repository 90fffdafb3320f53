#include "ptop/symbols/debug_unit.h"

#include <dwarf.h>

#define SHAPE_CODE_MAX 65535
#define ATTRIBUTES_MAX (1024 * KIB)
#define VARIABLE (-1)

struct attribute_shape {
	int64_t constant; /* for DW_FORM_implicit_const */
	uint16_t form;
	int8_t size;
	uint8_t field;
};

struct die_shape {
	uint32_t first_attribute, attribute_count, fields;
	int32_t size;
	uint16_t tag; /* 0 for a code that is not defined */
	bool has_children;
};

static enum field field_of(uint64_t attribute)
{
	static const uint8_t fields[] = {
		[DW_AT_sibling] = FIELD_SIBLING,
		[DW_AT_name] = FIELD_NAME,
		[DW_AT_linkage_name] = FIELD_LINKAGE_NAME,
		[DW_AT_low_pc] = FIELD_LOW_PC,
		[DW_AT_high_pc] = FIELD_HIGH_PC,
		[DW_AT_ranges] = FIELD_RANGES,
		[DW_AT_abstract_origin] = FIELD_ORIGIN,
		[DW_AT_specification] = FIELD_ORIGIN,
		[DW_AT_decl_line] = FIELD_DECL_LINE,
		[DW_AT_call_file] = FIELD_CALL_FILE,
		[DW_AT_call_line] = FIELD_CALL_LINE,
		[DW_AT_stmt_list] = FIELD_STMT_LIST,
		[DW_AT_comp_dir] = FIELD_COMP_DIR,
		[DW_AT_language] = FIELD_LANGUAGE,
		[DW_AT_str_offsets_base] = FIELD_STR_OFFSETS_BASE,
		[DW_AT_addr_base] = FIELD_ADDR_BASE,
		[DW_AT_rnglists_base] = FIELD_RNGLISTS_BASE,
	};

	if (attribute == DW_AT_MIPS_linkage_name)
		return FIELD_LINKAGE_NAME;
	return attribute < ARRAY_SIZE(fields) ? fields[attribute] : FIELD_OTHER;
}

/* The size of a form that is a plain number. */
static int size_of(const struct unit *unit, uint16_t form)
{
	static const uint8_t sizes[] = {
		[DW_FORM_data1] = 1,	[DW_FORM_ref1] = 1,	[DW_FORM_flag] = 1,   [DW_FORM_strx1] = 1,
		[DW_FORM_addrx1] = 1,	[DW_FORM_data2] = 2,	[DW_FORM_ref2] = 2,   [DW_FORM_strx2] = 2,
		[DW_FORM_addrx2] = 2,	[DW_FORM_strx3] = 3,	[DW_FORM_addrx3] = 3, [DW_FORM_data4] = 4,
		[DW_FORM_ref4] = 4,	[DW_FORM_ref_sup4] = 4, [DW_FORM_strx4] = 4,  [DW_FORM_addrx4] = 4,
		[DW_FORM_data8] = 8,	[DW_FORM_ref8] = 8,	[DW_FORM_addr] = 8,   [DW_FORM_ref_sig8] = 8,
		[DW_FORM_ref_sup8] = 8,
	};

	switch (form) {
	case DW_FORM_flag_present:
	case DW_FORM_implicit_const:
		return 0;
	case DW_FORM_ref_addr:
		return unit->version == 2 ? 8 : unit->offset_size;
	case DW_FORM_strp:
	case DW_FORM_line_strp:
	case DW_FORM_strp_sup:
	case DW_FORM_sec_offset:
	case DW_FORM_GNU_ref_alt:
	case DW_FORM_GNU_strp_alt:
		return unit->offset_size;
	default:
		return form < ARRAY_SIZE(sizes) && sizes[form] ? sizes[form] : VARIABLE;
	}
}

static uint64_t read_block_size(struct reader *in, uint16_t form)
{
	switch (form) {
	case DW_FORM_data16:
		return 16;
	case DW_FORM_block1:
		return reader_u8(in);
	case DW_FORM_block2:
		return reader_u16(in);
	case DW_FORM_block4:
		return reader_u32(in);
	case DW_FORM_block:
	case DW_FORM_exprloc:
		return reader_varint(in);
	default:
		reader_fail(in);
		return 0;
	}
}

struct form_value unit_read_value(const struct unit *unit, struct reader *in, uint16_t form)
{
	struct form_value value = { form == DW_FORM_indirect ? reader_varint(in) : form };
	int size;

	switch (value.form) {
	case DW_FORM_string:
		value.text = reader_string(in);
		break;
	case DW_FORM_sdata:
		value.number = reader_signed_varint(in);
		break;
	case DW_FORM_udata:
	case DW_FORM_ref_udata:
	case DW_FORM_strx:
	case DW_FORM_addrx:
	case DW_FORM_loclistx:
	case DW_FORM_rnglistx:
	case DW_FORM_GNU_addr_index:
	case DW_FORM_GNU_str_index:
		value.number = reader_varint(in);
		break;
	default:
		size = size_of(unit, value.form);
		if (size == VARIABLE)
			reader_take(in, read_block_size(in, value.form));
		else
			value.number = reader_number(in, size);
	}
	return value;
}

static bool read_attribute_shapes(struct unit *unit, struct die_shape *shape)
{
	struct reader *in = &unit->unread_shapes;

	for (;; shape->attribute_count++) {
		uint64_t name = reader_varint(in);
		uint16_t form = reader_varint(in);
		struct attribute_shape attribute = { 0, form, size_of(unit, form), field_of(name) };

		if (!name && !form)
			return !in->failed &&
			       lookup_spend(unit->sections->lookup, 2 * shape->attribute_count + 2);
		if (form == DW_FORM_implicit_const)
			attribute.constant = reader_signed_varint(in);
		if (unit->attributes.count == ATTRIBUTES_MAX || vec_push(&unit->attributes, attribute) < 0)
			return false;
		shape->fields |= FIELD_BIT(attribute.field);
		shape->size = attribute.size == VARIABLE || shape->size == VARIABLE
				      ? VARIABLE
				      : shape->size + attribute.size;
	}
}

static bool read_shape(struct unit *unit)
{
	struct reader *in = &unit->unread_shapes;
	struct die_shape shape = { .first_attribute = unit->attributes.count };
	uint64_t code = reader_varint(in);

	shape.tag = reader_varint(in);
	shape.has_children = reader_u8(in);
	if (!code || code > SHAPE_CODE_MAX || !read_attribute_shapes(unit, &shape))
		return false;
	while (unit->shapes.count <= code)
		if (!lookup_spend(unit->sections->lookup, 1) ||
		    vec_push(&unit->shapes, (struct die_shape){}) < 0)
			return false;
	unit->shapes.items[code] = shape;
	return true;
}

/* Reads no more of the table than it must, since often only the root is wanted. */
static const struct die_shape *find_shape(struct unit *unit, uint64_t code)
{
	while (code >= unit->shapes.count || !unit->shapes.items[code].tag) {
		if (!read_shape(unit)) {
			reader_fail(&unit->unread_shapes);
			return NULL;
		}
	}
	return &unit->shapes.items[code];
}

static void read_fields(const struct unit *unit, struct reader *in, const struct die_shape *shape,
			struct die *die)
{
	for (size_t i = 0; i < shape->attribute_count; i++) {
		const struct attribute_shape *attribute = &unit->attributes.items[shape->first_attribute + i];
		struct form_value *value = &die->values[attribute->field];

		if (attribute->size == VARIABLE)
			*value = unit_read_value(unit, in, attribute->form);
		else if (attribute->field == FIELD_OTHER)
			reader_take(in, attribute->size);
		else
			*value = (struct form_value){
				attribute->form, { attribute->constant + reader_number(in, attribute->size) }
			};
	}
	die->fields = shape->fields;
}

bool unit_read_die(struct unit *unit, struct reader *in, uint32_t wanted, struct die *die)
{
	static const struct die_shape end_of_list;
	size_t left = reader_left(in);

	if (reader_at_end(in))
		return false;

	uint64_t code = reader_varint(in);
	const struct die_shape *shape = code ? find_shape(unit, code) : &end_of_list;

	if (shape) {
		die->tag = shape->tag;
		die->has_children = shape->has_children;
		die->fields = 0;
		if (shape->size == VARIABLE || (shape->fields & wanted))
			read_fields(unit, in, shape, die);
		else
			reader_take(in, shape->size);
	}
	if (shape && !in->failed &&
	    lookup_spend(unit->sections->lookup,
			 1 + shape->attribute_count / 2 + (left - reader_left(in)) / 32))
		return true;
	debug_sections_warn_damaged(unit->sections);
	return false;
}

static void read_header(struct unit *unit, struct reader *in)
{
	uint8_t type = DW_UT_compile, address_size = 0;

	unit->version = reader_u16(in);
	if (unit->version >= 5) {
		type = reader_u8(in);
		address_size = reader_u8(in);
	}
	unit->unread_shapes =
		debug_sections_at(unit->sections, DEBUG_ABBREV, reader_number(in, unit->offset_size));
	if (unit->version < 5)
		address_size = reader_u8(in);
	if (type == DW_UT_skeleton || type == DW_UT_split_compile)
		reader_take(in, sizeof(uint64_t));
	else if (type == DW_UT_type || type == DW_UT_split_type)
		reader_take(in, sizeof(uint64_t) + unit->offset_size);
	if (unit->version < 2 || unit->version > 5 || address_size != sizeof(uint64_t))
		reader_fail(in);
}

bool unit_open(struct unit *unit, struct debug_sections *sections, uint64_t offset)
{
	struct reader in = debug_sections_at(sections, DEBUG_INFO, offset);
	size_t left = reader_left(&in);

	unit->sections = sections;
	unit->shapes.count = unit->attributes.count = unit->naming_dies.count = 0;
	unit->has_naming_dies = false;
	unit->entries = reader_record(&in, &unit->offset_size);
	unit->offset = offset;
	unit->end = offset + left - reader_left(&in);
	if (!in.failed)
		read_header(unit, &unit->entries);
	debug_sections_touch_start(sections, unit->end - offset);
	if (unit_read_die(unit, &unit->entries, ALL_FIELDS, &unit->root))
		return true;
	unit->sections = NULL;
	return false;
}

void unit_free(struct unit *unit)
{
	vec_free(&unit->shapes);
	vec_free(&unit->attributes);
	vec_free(&unit->naming_dies);
}

static uint64_t table_item(const struct unit *unit, enum debug_section section, enum field base,
			   uint64_t index, size_t size)
{
	struct reader in =
		debug_sections_at(unit->sections, section, die_number(&unit->root, base) + index * size);

	return reader_number(&in, size);
}

const char *unit_string(const struct unit *unit, struct form_value value)
{
	struct debug_sections *sections = unit->sections;

	switch (value.form) {
	case DW_FORM_string:
		return value.text;
	case DW_FORM_strp:
		return debug_sections_string(sections, DEBUG_STR, value.number);
	case DW_FORM_line_strp:
		return debug_sections_string(sections, DEBUG_LINE_STR, value.number);
	case DW_FORM_strp_sup:
	case DW_FORM_GNU_strp_alt:
		return sections->alt ? debug_sections_string(sections->alt, DEBUG_STR, value.number) : "";
	case DW_FORM_strx:
	case DW_FORM_strx1 ... DW_FORM_strx4:
		if (debug_sections_at(sections, DEBUG_STR_OFFSETS, 0).failed)
			return "";
		return debug_sections_string(sections, DEBUG_STR,
					     table_item(unit, DEBUG_STR_OFFSETS, FIELD_STR_OFFSETS_BASE,
							value.number, unit->offset_size));
	default:
		return "";
	}
}

uint64_t unit_address(const struct unit *unit, struct form_value value)
{
	switch (value.form) {
	case DW_FORM_addr:
		return value.number;
	case DW_FORM_addrx:
	case DW_FORM_addrx1 ... DW_FORM_addrx4:
		return table_item(unit, DEBUG_ADDR, FIELD_ADDR_BASE, value.number, sizeof(uint64_t));
	default:
		return 0;
	}
}

struct die_place unit_reference(const struct unit *unit, struct form_value value)
{
	switch (value.form) {
	case DW_FORM_ref1 ... DW_FORM_ref_udata:
		return (struct die_place){ unit->sections, unit->offset + value.number };
	case DW_FORM_ref_addr:
		return (struct die_place){ unit->sections, value.number };
	case DW_FORM_ref_sup4:
	case DW_FORM_ref_sup8:
	case DW_FORM_GNU_ref_alt:
		return (struct die_place){ unit->sections->alt, value.number };
	default:
		return (struct die_place){};
	}
}
