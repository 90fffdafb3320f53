#include "ptop/symbols/eh_frame.h"

#include <dwarf.h>

#include "ptop/symbols/encoding.h"

#define FORMAT_MASK 0x0f
#define BASE_MASK 0x70
#define INDEX_ENTRY_SIZE 8

struct unwind_table {
	struct elf_file *file;
	uint64_t cie_address; /* the last one read, which most entries share */
	uint8_t cie_encoding;
};

/* A reader of the first bytes at an address, which knows where it is. */
struct cursor {
	struct reader in;
	const uint8_t *start;
	uint64_t address;
};

struct extent {
	uint64_t start, size;
};

static struct cursor cursor_at(struct elf_file *file, uint64_t address)
{
	struct reader in = elf_file_peek(file, elf_file_offset_of(file, address));

	return (struct cursor){ in, in.at, address };
}

static uint64_t cursor_address(const struct cursor *cursor)
{
	return cursor->address + (cursor->in.at - cursor->start);
}

static uint64_t read_encoded(struct cursor *cursor, uint8_t encoding)
{
	uint64_t base = (encoding & BASE_MASK) == DW_EH_PE_pcrel ? cursor_address(cursor) : 0;

	if ((encoding & BASE_MASK) > DW_EH_PE_pcrel)
		reader_fail(&cursor->in);
	switch (encoding & FORMAT_MASK) {
	case DW_EH_PE_udata4:
		return base + reader_u32(&cursor->in);
	case DW_EH_PE_sdata4:
		return base + (int32_t)reader_u32(&cursor->in);
	case DW_EH_PE_absptr:
	case DW_EH_PE_udata8:
	case DW_EH_PE_sdata8:
		return base + reader_u64(&cursor->in);
	default:
		reader_fail(&cursor->in);
		return 0;
	}
}

/* How the entries that share a common entry (CIE) write addresses. */
static uint8_t read_cie_encoding(struct elf_file *file, uint64_t address)
{
	struct cursor cursor = cursor_at(file, address);
	struct reader *in = &cursor.in;
	uint8_t encoding = DW_EH_PE_absptr;

	reader_take(in, 4);
	if (reader_u32(in) != 0)
		return DW_EH_PE_omit;

	uint8_t version = reader_u8(in);
	const char *letters = reader_string(in);

	reader_varint(in); /* code and data alignment, then the return address register */
	reader_varint(in);
	(void)(version == 1 ? reader_u8(in) : reader_varint(in));
	for (; *letters; letters++) {
		if (*letters == 'z' || *letters == 'L')
			reader_take(in, 1);
		else if (*letters == 'P')
			read_encoded(&cursor, reader_u8(in));
		else if (*letters == 'R')
			encoding = reader_u8(in);
	}
	return in->failed ? DW_EH_PE_omit : encoding;
}

/* The code that the entry covers; none for a common entry or a damaged one. */
static struct extent read_entry(struct unwind_table *table, uint64_t address)
{
	struct cursor cursor = cursor_at(table->file, address + 4);
	uint32_t distance = reader_u32(&cursor.in);
	struct extent extent;

	if (!distance)
		return (struct extent){};
	if (table->cie_address != address + 4 - distance) {
		table->cie_address = address + 4 - distance;
		table->cie_encoding = read_cie_encoding(table->file, table->cie_address);
	}
	cursor = cursor_at(table->file, address + 8);
	extent.start = read_encoded(&cursor, table->cie_encoding);
	extent.size = read_encoded(&cursor, table->cie_encoding & FORMAT_MASK);
	return cursor.in.failed ? (struct extent){} : extent;
}

/* Field 0 of an index entry is where a function starts, and field 1 is where its entry is. */
static int64_t index_field(struct elf_file *file, uint64_t index_offset, uint64_t entry, int field)
{
	struct reader in = elf_file_peek(file, index_offset + entry * INDEX_ENTRY_SIZE + field * 4);

	return (int32_t)reader_u32(&in);
}

static bool search_index(struct unwind_table *table, const Elf64_Phdr *header, struct lookup *lookup)
{
	struct cursor cursor = cursor_at(table->file, header->p_vaddr);
	uint8_t version = reader_u8(&cursor.in), pointer_encoding = reader_u8(&cursor.in);
	uint8_t count_encoding = reader_u8(&cursor.in), entry_encoding = reader_u8(&cursor.in);

	read_encoded(&cursor, pointer_encoding);

	uint64_t count = read_encoded(&cursor, count_encoding), base = header->p_vaddr;
	uint64_t index = elf_file_offset_of(table->file, cursor_address(&cursor));
	struct extent extent = {};

	if (cursor.in.failed || version != 1 || entry_encoding != (DW_EH_PE_datarel | DW_EH_PE_sdata4) ||
	    !count || count > header->p_filesz / INDEX_ENTRY_SIZE)
		return false;
	lookup_for_each(site, lookup) {
		if (site->is_settled)
			continue;
		if (site->address - extent.start >= extent.size) {
			uint64_t low = 0;

			for (uint64_t left = count; left > 1; left -= left / 2)
				if (base + index_field(table->file, index, low + left / 2, 0) <=
				    site->address)
					low += left / 2;
			extent = read_entry(table, base + index_field(table->file, index, low, 1));
		}
		if (site->address - extent.start < extent.size)
			site->function_start = extent.start;
	}
	return true;
}

static void scan_entries(struct unwind_table *table, const Elf64_Shdr *section, struct lookup *lookup)
{
	for (uint64_t at = 0; at < section->sh_size && lookup_spend(lookup, 16);) {
		struct cursor cursor = cursor_at(table->file, section->sh_addr + at);
		uint64_t length = reader_u32(&cursor.in);
		struct extent extent = length ? read_entry(table, section->sh_addr + at) : (struct extent){};

		if (cursor.in.failed)
			return;
		lookup_for_range(site, lookup, extent.start, extent.start + extent.size)
			site->function_start = extent.start;
		at += 4 + length;
	}
}

void eh_frame_find_starts(struct elf_file *file, struct lookup *lookup)
{
	const Elf64_Phdr *header = elf_file_segment(file, PT_GNU_EH_FRAME);
	const Elf64_Shdr *section = elf_file_section(file, ".eh_frame");
	struct unwind_table table = { file, .cie_encoding = DW_EH_PE_omit };

	/* Static programs often have no index. */
	if (!(header && search_index(&table, header, lookup)) && section)
		scan_entries(&table, section, lookup);
}
