#include "ptop/symbols/go_module.h"

#define MAGIC_GO_1_18 0xfffffff0
#define MAGIC_GO_1_20 0xfffffff1
#define CANDIDATES_MAX 16
#define SEGMENTS_SEARCHED_MAX 4
#define SCAN_WORDS 4096
/* Where in `rest` the list of text sections was before Go 1.26 put one more word ahead of it. */
#define TEXT_SECTIONS_GO_1_20 18
#define TEXT_SECTIONS_GO_1_18 16

struct go_slice {
	uint64_t address, length, capacity;
};

struct moduledata {
	uint64_t header;
	struct go_slice names, unit_files, file_names, pc_values, functions, entries;
	uint64_t buckets, min_pc, max_pc, text;
	uint64_t rest[28]; /* differs between versions */
};

static bool is_full(const struct go_slice *slice)
{
	return slice->length && slice->length == slice->capacity && slice->length <= UINT32_MAX;
}

/* Judges by the lengths alone, since the pointers may await relocation. */
static bool looks_like_moduledata(const struct moduledata *data)
{
	return is_full(&data->names) && is_full(&data->unit_files) && is_full(&data->file_names) &&
	       is_full(&data->pc_values) && is_full(&data->functions) && is_full(&data->entries) &&
	       data->functions.length > data->entries.length * 8;
}

/* In a position-independent file, lld leaves pointers zero and keeps their values in the relocations. */
static void relocate(const struct elf_file *file, uint64_t address, struct moduledata *data)
{
	const union elf_record *record;
	struct elf_records records;

	elf_records_start(&records, file, elf_file_section(file, ".rela.dyn"));
	while ((record = elf_records_next(&records))) {
		const Elf64_Rela *relocation = &record->relocation;
		uint64_t at = relocation->r_offset - address;

		if (at <= sizeof(*data) - sizeof(uint64_t) && !ELF64_R_SYM(relocation->r_info))
			memcpy((char *)data + at, &relocation->r_addend, sizeof(uint64_t));
	}
}

/* The base of inline trees comes just ahead of the list of text sections, which has one item. Or 0. */
static uint64_t function_data_address(const struct moduledata *data)
{
	for (size_t i = TEXT_SECTIONS_GO_1_18; i + 2 < ARRAY_SIZE(data->rest); i++)
		if (data->rest[i + 1] == 1 && data->rest[i + 2] == 1)
			return data->rest[i - (i > TEXT_SECTIONS_GO_1_20 ? 2 : 1)];
	return 0;
}

static struct go_region region_of(const struct elf_file *file, const struct go_slice *slice, size_t item_size)
{
	return (struct go_region){ elf_file_offset_of(file, slice->address), slice->length * item_size };
}

static bool describe(struct elf_file *file, const struct moduledata *data, struct go_module *ret)
{
	struct reader header = elf_file_peek(file, elf_file_offset_of(file, data->header));
	uint32_t magic = reader_u32(&header);
	uint16_t padding = reader_u16(&header);
	uint8_t pc_quantum = reader_u8(&header), pointer_size = reader_u8(&header);
	uint64_t function_count = reader_u64(&header), function_data = function_data_address(data);

	if ((magic != MAGIC_GO_1_18 && magic != MAGIC_GO_1_20) || padding || !pc_quantum ||
	    pointer_size != 8 || function_count != data->entries.length - 1 || !function_data ||
	    data->min_pc < data->text)
		return false;
	*ret = (struct go_module){
		.names = region_of(file, &data->names, 1),
		.unit_files = region_of(file, &data->unit_files, sizeof(uint32_t)),
		.file_names = region_of(file, &data->file_names, 1),
		.pc_values = region_of(file, &data->pc_values, 1),
		.functions = region_of(file, &data->functions, 1),
		.buckets_offset = elf_file_offset_of(file, data->buckets),
		.function_data_offset = elf_file_offset_of(file, function_data),
		.function_count = function_count,
		.text = data->text,
		.min_pc = data->min_pc,
		.max_pc = data->max_pc,
		.pc_quantum = pc_quantum,
		.has_start_lines = magic == MAGIC_GO_1_20,
	};
	return true;
}

static bool search(struct elf_file *file, uint64_t address, uint64_t size, struct go_module *ret)
{
	uint64_t words[SCAN_WORDS + sizeof(struct moduledata) / sizeof(uint64_t)];
	size_t candidates = 0;

	for (uint64_t at = 0; at < size; at += SCAN_WORDS * sizeof(uint64_t)) {
		memset(words, 0, sizeof(words));
		if (!elf_file_read(file, elf_file_offset_of(file, address) + at, words,
				   MIN(sizeof(words), size - at)))
			return false;
		for (size_t i = 0; i < SCAN_WORDS; i++) {
			struct moduledata *data = (struct moduledata *)&words[i];

			if (!looks_like_moduledata(data))
				continue;
			if (!data->header && candidates++ < CANDIDATES_MAX)
				relocate(file, address + at + i * sizeof(uint64_t), data);
			if (describe(file, data, ret))
				return true;
		}
	}
	return false;
}

int go_module_find(struct elf_file *file, struct go_module *ret)
{
	const Elf64_Shdr *section =
		elf_file_section(file, ".go.module") ?: elf_file_section(file, ".noptrdata");

	if (section)
		return search(file, section->sh_addr, section->sh_size, ret) ? 0 : -EBADMSG;
	if (!file->has_go_note)
		return -ENOENT;
	/* Some strippers drop the section headers, and llvm-strip garbles their names. */
	for (size_t i = 0, searched = 0; i < file->segment_count && searched < SEGMENTS_SEARCHED_MAX; i++) {
		const Elf64_Phdr *segment = &file->segments[i];

		if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_W))
			continue;
		if (search(file, segment->p_vaddr, segment->p_filesz, ret))
			return 0;
		searched++;
	}
	return -EBADMSG;
}
