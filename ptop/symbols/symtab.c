#include "ptop/symbols/symtab.h"

/* The best symbol so far for one site. */
struct candidate {
	uint64_t start, size;
	uint32_t name;
	bool is_weak;
};

struct sweep {
	struct elf_file *file;
	const Elf64_Shdr *table;
	struct lookup *lookup;
	struct site *sites, *end;
	struct candidate *best;
};

uint32_t symtab_name(struct elf_file *file, const Elf64_Shdr *table, const Elf64_Sym *symbol,
		     struct lookup *lookup)
{
	const Elf64_Shdr *strings = elf_file_linked_section(file, table);
	char name[SYMBOL_NAME_SIZE];

	if (!strings || strings->sh_type != SHT_STRTAB || symbol->st_name >= strings->sh_size ||
	    !elf_file_string(file, strings->sh_offset + symbol->st_name, name,
			     MIN(sizeof(name), strings->sh_size - symbol->st_name))) {
		lookup_warn(lookup, "its symbol table is damaged; some names are missing");
		return 0;
	}
	*strchrnul(name, '@') = '\0';
	return lookup_intern(lookup, name);
}

/*
 * Assembly often leaves out the type and the size. So do labels and markers such as `etext`, so such a symbol
 * counts only if it is global and in the full table, where the function's own would outrank a marker.
 */
static bool is_code(const Elf64_Shdr *table, const Elf64_Sym *symbol)
{
	int type = ELF64_ST_TYPE(symbol->st_info);

	if (symbol->st_shndx == SHN_UNDEF || symbol->st_shndx == SHN_ABS)
		return false;
	if (type == STT_NOTYPE)
		return symbol->st_size ||
		       (table->sh_type == SHT_SYMTAB && ELF64_ST_BIND(symbol->st_info) != STB_LOCAL);
	return type == STT_FUNC || type == STT_GNU_IFUNC;
}

/* Only the unwind table can tell how far a symbol with no size reaches. */
static bool covers(const Elf64_Sym *symbol, const struct site *site)
{
	if (symbol->st_size)
		return site->address - symbol->st_value < symbol->st_size;
	return site->address == symbol->st_value ||
	       (symbol->st_value && site->function_start == symbol->st_value);
}

/* The innermost symbol wins. Among aliases, the one that a programmer would write does. */
static bool is_better(struct lookup *lookup, const struct candidate *new, const struct candidate *old)
{
	if (!old->name || new->start != old->start)
		return !old->name || new->start > old->start;
	if (!new->size != !old->size)
		return new->size;

	const char *a = lookup_string(lookup, new->name), *b = lookup_string(lookup, old->name);
	size_t a_length = strlen(a), b_length = strlen(b);

	lookup_spend(lookup, a_length + b_length);
	return (compare_numbers(strspn(a, "_"), strspn(b, "_"))
			?: compare_numbers(new->is_weak, old->is_weak)
			?: compare_numbers(a_length, b_length)
			?: strcmp(a, b)) < 0;
}

static void offer(struct sweep *sweep, const Elf64_Sym *symbol)
{
	struct candidate new = { symbol->st_value, symbol->st_size, 0,
				 ELF64_ST_BIND(symbol->st_info) == STB_WEAK };

	for (struct site *site = sites_from(sweep->sites, sweep->end, symbol->st_value);
	     site < sweep->end && covers(symbol, site) && lookup_spend(sweep->lookup, 1); site++) {
		struct candidate *best = &sweep->best[site - sweep->sites];

		if (!site_needs_symbol(site))
			continue;
		if (!new.name)
			new.name = symtab_name(sweep->file, sweep->table, symbol, sweep->lookup);
		if (!new.name)
			return;
		if (is_better(sweep->lookup, &new, best))
			*best = new;
	}
}

static void sweep_table(struct elf_file *file, const Elf64_Shdr *table, struct lookup *lookup,
			struct site *sites, struct site *end)
{
	const union elf_record *record;
	struct elf_records records;

	while (sites < end && !site_needs_symbol(sites))
		sites++;
	while (sites < end && !site_needs_symbol(end - 1))
		end--;
	if (!table || sites == end)
		return;

	auto_free struct candidate *best = calloc(end - sites, sizeof(*best));
	struct sweep sweep = { file, table, lookup, sites, end, best };

	if (!best) {
		lookup->is_out_of_memory = true;
		return;
	}
	elf_records_start(&records, file, table);
	while ((record = elf_records_next(&records)) && lookup_spend(lookup, 1))
		if (record->symbol.st_value <= end[-1].address && is_code(table, &record->symbol))
			offer(&sweep, &record->symbol);
	if (records.left)
		lookup_warn(lookup, "its symbol table is cut short; some names are missing");
	for (struct site *site = sites; site < end; site++)
		site->symbol = site->symbol ?: best[site - sites].name;
}

void symtab_symbolize(struct elf_file *file, struct lookup *lookup, struct site *sites, struct site *end)
{
	sweep_table(file, elf_file_section(file, ".dynsym"), lookup, sites, end);
	sweep_table(file, elf_file_section(file, ".symtab"), lookup, sites, end);
}
