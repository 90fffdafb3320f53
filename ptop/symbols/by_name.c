/* From a function's name to its place, for attaching probes. */
#include "ptop/symbols/module_internal.h"

/* Reading this many names takes about 20 ms. A dynamic program exports an allocator that replaces libc's. */
#define PRIVATE_SYMBOLS_MAX 200000
#define SOUGHT_NAME_SIZE 48

static void search_table(struct elf_file *file, const Elf64_Shdr *table, const char *const *names,
			 size_t count, uint64_t *file_offsets)
{
	const Elf64_Shdr *strings = table ? elf_file_linked_section(file, table) : NULL;
	const union elf_record *record;
	struct elf_records records;
	char name[SOUGHT_NAME_SIZE];

	if (!strings)
		return;
	elf_records_start(&records, file, table);
	while ((record = elf_records_next(&records))) {
		const Elf64_Sym *symbol = &record->symbol;

		if (ELF64_ST_TYPE(symbol->st_info) != STT_FUNC || symbol->st_shndx == SHN_UNDEF ||
		    !elf_file_string(file, strings->sh_offset + symbol->st_name, name, sizeof(name)))
			continue;
		for (size_t i = 0; i < count; i++)
			if (!file_offsets[i] && name[0] == names[i][0] && equals(name, names[i]))
				file_offsets[i] = elf_file_offset_of(file, symbol->st_value);
	}
}

void module_find_functions(struct module *module, const char *const *names, size_t count,
			   uint64_t *file_offsets)
{
	struct elf_file *file = module->file;
	const Elf64_Shdr *private = elf_file_section(file, ".symtab");

	memset(file_offsets, 0, count * sizeof(*file_offsets));
	search_table(file, elf_file_section(file, ".dynsym"), names, count, file_offsets);
	if (private && (private->sh_size / sizeof(Elf64_Sym) <= PRIVATE_SYMBOLS_MAX ||
			!elf_file_segment(file, PT_INTERP)))
		search_table(file, private, names, count, file_offsets);
	for (size_t i = 0; i < count; i++)
		if (file_offsets[i] >= file->size)
			file_offsets[i] = 0;
}
