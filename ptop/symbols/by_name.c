/* From a symbol's name to its place, for attaching probes and for reading a runtime. */
#include "ptop/symbols/module_internal.h"

/* Reading this many names takes about 20 ms. A dynamic program exports an allocator that replaces libc's. */
#define PRIVATE_SYMBOLS_MAX 200000
#define SOUGHT_NAME_SIZE 97
#define HASH_CHAIN_MAX 1024

struct search {
	const char *const *names;
	size_t count;
	struct module_symbol *symbols;
	bool wants_functions;
};

static void consider(struct elf_file *file, const Elf64_Shdr *strings, const Elf64_Sym *symbol,
		     const struct search *search)
{
	char name[SOUGHT_NAME_SIZE];

	if ((search->wants_functions && ELF64_ST_TYPE(symbol->st_info) != STT_FUNC) ||
	    symbol->st_shndx == SHN_UNDEF ||
	    !elf_file_string(file, strings->sh_offset + symbol->st_name, name, sizeof(name)))
		return;
	for (size_t i = 0; i < search->count; i++)
		if (!search->symbols[i].is_defined && name[0] == search->names[i][0] &&
		    equals(name, search->names[i]))
			search->symbols[i] =
				(struct module_symbol){ symbol->st_value, symbol->st_size, true };
}

static void search_table(struct elf_file *file, const Elf64_Shdr *table, const struct search *search)
{
	const Elf64_Shdr *strings = table ? elf_file_linked_section(file, table) : NULL;
	const union elf_record *record;
	struct elf_records records;

	if (!strings)
		return;
	elf_records_start(&records, file, table);
	while ((record = elf_records_next(&records)))
		consider(file, strings, &record->symbol, search);
}

static uint32_t read_hash_word(struct elf_file *file, uint64_t table, uint64_t index)
{
	struct reader in = elf_file_peek(file, table + index * sizeof(uint32_t));

	return reader_u32(&in);
}

/* .gnu.hash has four words of header, a filter, the buckets, and a hash for each symbol from `first` on. */
static void search_bucket(struct elf_file *file, const Elf64_Shdr *hashes, const Elf64_Shdr *table,
			  const char *name, const struct search *search)
{
	const Elf64_Shdr *strings = elf_file_linked_section(file, table);
	uint64_t at = hashes->sh_offset, bucket_count = read_hash_word(file, at, 0),
		 first = read_hash_word(file, at, 1), buckets = 4 + 2 * (uint64_t)read_hash_word(file, at, 2);
	uint32_t hash = 5381, listed = 0;
	Elf64_Sym symbol;

	while (*name)
		hash = hash * 33 + (uint8_t)*name++;

	uint64_t start =
		strings && bucket_count ? read_hash_word(file, at, buckets + hash % bucket_count) : 0;

	for (uint64_t i = start; start && start >= first && !(listed & 1) && i < start + HASH_CHAIN_MAX;
	     i++) {
		listed = read_hash_word(file, at, buckets + bucket_count + i - first);
		if ((listed | 1) == (hash | 1) &&
		    elf_file_read(file, table->sh_offset + i * sizeof(symbol), &symbol, sizeof(symbol)))
			consider(file, strings, &symbol, search);
	}
}

static void search_exports(struct elf_file *file, const struct search *search)
{
	const Elf64_Shdr *table = elf_file_section(file, ".dynsym"),
			 *hashes = elf_file_section(file, ".gnu.hash");

	memset(search->symbols, 0, search->count * sizeof(*search->symbols));
	if (!table || !hashes)
		return search_table(file, table, search);
	for (size_t i = 0; i < search->count; i++)
		search_bucket(file, hashes, table, search->names[i], search);
}

static void search_all(struct elf_file *file, const struct search *search)
{
	const Elf64_Shdr *private = elf_file_section(file, ".symtab");
	size_t found = 0;

	search_exports(file, search);
	for (size_t i = 0; i < search->count; i++)
		found += search->symbols[i].is_defined;
	if (found < search->count && private &&
	    (private->sh_size / sizeof(Elf64_Sym) <= PRIVATE_SYMBOLS_MAX ||
	     !elf_file_segment(file, PT_INTERP)))
		search_table(file, private, search);
}

void module_find_functions(struct module *module, const char *const *names, size_t count,
			   uint64_t *file_offsets)
{
	struct module_symbol symbols[count];

	search_all(module->file, &(struct search){ names, count, symbols, true });
	for (size_t i = 0; i < count; i++) {
		uint64_t offset = elf_file_offset_of(module->file, symbols[i].address);

		file_offsets[i] = symbols[i].is_defined && offset < module->file->size ? offset : 0;
	}
}

void module_find_symbols(struct module *module, const char *const *names, size_t count,
			 struct module_symbol *symbols)
{
	search_all(module->file, &(struct search){ names, count, symbols });
}

bool module_exports(struct module *module, const char *name)
{
	struct module_symbol symbol;

	search_exports(module->file, &(struct search){ &name, 1, &symbol });
	return symbol.is_defined;
}

bool module_read_export(struct module *module, const char *name, uint64_t offset, void *out, size_t size)
{
	struct module_symbol symbol;

	search_exports(module->file, &(struct search){ &name, 1, &symbol });
	return symbol.is_defined && module_read(module, symbol.address + offset, out, size);
}

bool module_read_section(const struct module *module, const char *name, void *out, size_t size)
{
	const Elf64_Shdr *section = elf_file_section(module->file, name);

	return section && elf_file_read(module->file, section->sh_offset, out, size);
}

static bool find_own_relocation(const struct elf_file *file, const Elf64_Shdr *section, uint32_t type,
				struct module_relocation *ret)
{
	const Elf64_Shdr *table = elf_file_linked_section(file, section);
	const union elf_record *record;
	struct elf_records records;

	elf_records_start(&records, file, section);
	while (table && (record = elf_records_next(&records))) {
		const Elf64_Rela *relocation = &record->relocation;
		uint64_t index = ELF64_R_SYM(relocation->r_info);
		Elf64_Sym symbol;

		if (ELF64_R_TYPE(relocation->r_info) == type &&
		    elf_file_read(file, table->sh_offset + index * sizeof(symbol), &symbol, sizeof(symbol)) &&
		    (!index || symbol.st_shndx != SHN_UNDEF)) {
			*ret = (struct module_relocation){ relocation->r_offset,
							   symbol.st_value + relocation->r_addend };
			return true;
		}
	}
	return false;
}

bool module_find_own_relocation(const struct module *module, uint32_t type, struct module_relocation *ret)
{
	const struct elf_file *file = module->file;

	for (size_t i = 0; i < file->section_count; i++)
		if (file->sections[i].sh_type == SHT_RELA &&
		    find_own_relocation(file, &file->sections[i], type, ret))
			return true;
	return false;
}
