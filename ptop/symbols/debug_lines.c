#include "ptop/symbols/debug_lines.h"

#include <dwarf.h>
#include <stdio.h>

#define PATHS_MAX (1024 * KIB)

struct line_row {
	uint64_t address, file;
	uint32_t line;
};

struct line_machine {
	struct line_table *table;
	struct lookup *lookup;
	struct line_row row, previous;
	bool is_in_sequence;
	struct site *next; /* the first site that the sequence has not passed */
	size_t sites_left;
};

static void add_path(struct reader *in, struct line_paths *paths, struct line_path path)
{
	if (paths->count == PATHS_MAX || vec_push(paths, path) < 0)
		reader_fail(in);
}

/* Before DWARF 5, numbers start at 1 and folder 0 is the unit's own. */
static void read_old_paths(struct reader *in, struct line_paths *paths, bool are_files)
{
	add_path(in, paths, (struct line_path){});
	for (const char *name; *(name = reader_string(in));) {
		struct line_path path = { { DW_FORM_string, .text = name } };

		if (are_files) {
			path.folder = reader_varint(in);
			reader_varint(in); /* time and size */
			reader_varint(in);
		}
		add_path(in, paths, path);
	}
}

static void read_paths(const struct unit *unit, struct reader *in, struct line_paths *paths)
{
	uint16_t contents[UINT8_MAX], forms[UINT8_MAX];
	uint8_t column_count = reader_u8(in);

	for (size_t i = 0; i < column_count; i++) {
		contents[i] = reader_varint(in);
		forms[i] = reader_varint(in);
	}
	for (uint64_t left = reader_varint(in);
	     left && !in->failed && lookup_spend(unit->sections->lookup, 1 + column_count); left--) {
		struct line_path path = {};

		for (size_t i = 0; i < column_count; i++) {
			struct form_value value = unit_read_value(unit, in, forms[i]);

			if (contents[i] == DW_LNCT_path)
				path.name = value;
			else if (contents[i] == DW_LNCT_directory_index)
				path.folder = value.number;
		}
		add_path(in, paths, path);
	}
}

static bool read_header(struct line_table *table, struct reader in)
{
	/* The table has its own width of offsets, which is all that reading a form takes from a unit. */
	struct unit widths = { table->unit->sections };

	table->program = reader_record(&in, &widths.offset_size);
	widths.version = reader_u16(&table->program);
	if (widths.version >= 5)
		reader_take(&table->program, 2); /* sizes of addresses and segments */
	in = reader_split(&table->program, reader_number(&table->program, widths.offset_size));
	lookup_spend(widths.sections->lookup, reader_left(&in));
	table->instruction_size = reader_u8(&in);
	reader_take(&in, widths.version >= 4 ? 2 : 1); /* operations in an instruction; is_stmt */
	table->line_base = reader_u8(&in);
	table->line_range = reader_u8(&in);
	table->opcode_base = reader_u8(&in);
	table->operand_counts = reader_take(&in, table->opcode_base - 1);
	if (widths.version >= 5) {
		read_paths(&widths, &in, &table->folders);
		read_paths(&widths, &in, &table->files);
	} else {
		read_old_paths(&in, &table->folders, false);
		read_old_paths(&in, &table->files, true);
	}
	return !in.failed && table->line_range && widths.version >= 2 && widths.version <= 5;
}

void line_table_open(struct line_table *table, const struct unit *unit)
{
	table->unit = unit;
	table->folders.count = table->files.count = 0;
	table->program = (struct reader){};
	if (!die_has(&unit->root, FIELD_STMT_LIST) ||
	    read_header(table, debug_sections_at(unit->sections, DEBUG_LINE,
						 die_number(&unit->root, FIELD_STMT_LIST))))
		return;
	debug_sections_warn_damaged(unit->sections);
	table->files.count = 0;
	table->program = (struct reader){};
}

void line_table_free(struct line_table *table)
{
	vec_free(&table->folders);
	vec_free(&table->files);
}

static void append_path(char path[PATH_MAX], const char *part)
{
	size_t length = part[0] == '/' ? 0 : strlen(path);

	if (part[0])
		snprintf(path + length, PATH_MAX - length, "%s%s",
			 length && path[length - 1] != '/' ? "/" : "",
			 length && starts_with(part, "./") ? part + 2 : part);
}

uint32_t line_table_file(struct line_table *table, uint64_t index)
{
	const struct unit *unit = table->unit;
	char path[PATH_MAX];

	if (index >= table->files.count)
		return 0;

	struct line_path *file = &table->files.items[index];
	const char *name = file->joined ? "" : unit_string(unit, file->name);

	if (!name[0])
		return file->joined;
	path[0] = '\0';
	/* In DWARF 5, folder 0 repeats the unit's folder. */
	if (file->folder || !table->folders.count || !table->folders.items[0].name.form)
		append_path(path, unit_string(unit, die_value(&unit->root, FIELD_COMP_DIR)));
	if (file->folder < table->folders.count)
		append_path(path, unit_string(unit, table->folders.items[file->folder].name));
	append_path(path, name);
	file->joined = lookup_intern(unit->sections->lookup, path);
	return file->joined;
}

static void start_sequence(struct line_machine *machine)
{
	struct lookup *lookup = machine->lookup;
	uint64_t address = machine->row.address;

	machine->is_in_sequence = true;
	machine->next = address < machine->table->unit->sections->code_start
				? lookup->end
				: sites_from(lookup->sites, lookup->end, address);
}

/* A row holds from its address up to that of the next. */
static inline void add_row(struct line_machine *machine)
{
	if (!machine->is_in_sequence)
		start_sequence(machine);
	for (; machine->next < machine->lookup->end && machine->next->address < machine->row.address;
	     machine->next++) {
		struct site *site = machine->next;

		lookup_spend(machine->lookup, 1);
		if (site->unit != machine->table->unit->offset + 1 || site->source.file || site->source.line)
			continue;
		site->source.file = line_table_file(machine->table, machine->previous.file);
		site->source.line = machine->previous.line;
		machine->sites_left--;
	}
	machine->previous = machine->row;
}

static void run_extended(struct line_machine *machine, struct reader *program)
{
	struct reader in = reader_split(program, reader_varint(program));
	uint8_t opcode = reader_u8(&in);

	if (opcode == DW_LNE_set_address) {
		machine->row.address = reader_u64(&in);
	} else if (opcode == DW_LNE_end_sequence) {
		add_row(machine);
		machine->row = (struct line_row){ .file = 1, .line = 1 };
		machine->is_in_sequence = false;
	}
}

static void run_standard(struct line_machine *machine, struct reader *in, uint8_t opcode)
{
	const struct line_table *table = machine->table;
	struct line_row *row = &machine->row;

	switch (opcode) {
	case DW_LNS_copy:
		add_row(machine);
		break;
	case DW_LNS_advance_pc:
		row->address += reader_varint(in) * table->instruction_size;
		break;
	case DW_LNS_advance_line:
		row->line += (uint32_t)reader_signed_varint(in);
		break;
	case DW_LNS_set_file:
		row->file = reader_varint(in);
		break;
	case DW_LNS_const_add_pc:
		row->address +=
			(UINT8_MAX - table->opcode_base) / table->line_range * table->instruction_size;
		break;
	case DW_LNS_fixed_advance_pc:
		row->address += reader_u16(in);
		break;
	default:
		for (size_t i = 0; i < table->operand_counts[opcode - 1]; i++)
			reader_varint(in);
	}
}

void line_table_symbolize(struct line_table *table, size_t site_count)
{
	struct debug_sections *sections = table->unit->sections;
	struct line_machine machine = {
		table, sections->lookup, { .file = 1, .line = 1 }, .sites_left = site_count
	};
	struct reader in = table->program;

	while (reader_left(&in) && machine.sites_left && lookup_spend(machine.lookup, 1)) {
		uint8_t opcode = reader_u8(&in), special = opcode - table->opcode_base;

		if (opcode >= table->opcode_base) {
			machine.row.address += special / table->line_range * table->instruction_size;
			machine.row.line += table->line_base + special % table->line_range;
			add_row(&machine);
		} else if (opcode) {
			run_standard(&machine, &in, opcode);
		} else {
			run_extended(&machine, &in);
		}
	}
	if (in.failed)
		debug_sections_warn_damaged(sections);
	debug_sections_touch(sections, reader_left(&table->program) - reader_left(&in));
}
