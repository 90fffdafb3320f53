#include "ptop/symbols/plt.h"

#include "ptop/symbols/plt_stub.h"
#include "ptop/symbols/symtab.h"

static const char *const stub_sections[] = { ".plt", ".plt.sec", ".plt.got", ".iplt" };
static const char *const relocation_sections[] = { ".rela.plt", ".rela.dyn" };

/* Places that stubs lead to. Each is a site of its own, whose `origin` is the index of the stub's site. */
struct targets {
	struct site *items;
	size_t count, capacity;
};

static int compare_addresses(const void *a, const void *b)
{
	return compare_numbers(((const struct site *)a)->address, ((const struct site *)b)->address);
}

static void add_target(struct lookup *lookup, struct targets *targets, uint64_t address, size_t origin)
{
	if (address && vec_push(targets, (struct site){ .address = address, .origin = origin }) < 0)
		lookup->is_out_of_memory = true;
}

static uint32_t name_of_import(struct elf_file *file, const Elf64_Shdr *relocations, uint64_t index,
			       struct lookup *lookup)
{
	const Elf64_Shdr *table = elf_file_linked_section(file, relocations);
	Elf64_Sym symbol;

	if (!table || index >= table->sh_size / sizeof(symbol) ||
	    !elf_file_read(file, table->sh_offset + index * sizeof(symbol), &symbol, sizeof(symbol)))
		return 0;
	return symtab_name(file, table, &symbol, lookup);
}

/* A slot is filled with an import or, with no symbol, with what one of the module's own resolvers picks. */
static void read_relocations(struct elf_file *file, const Elf64_Shdr *section, struct lookup *lookup,
			     struct targets *slots, struct targets *resolvers)
{
	struct site *end = slots->items + slots->count;
	const union elf_record *record;
	struct elf_records records;

	elf_records_start(&records, file, section);
	while ((record = elf_records_next(&records)) && lookup_spend(lookup, 1)) {
		const Elf64_Rela *relocation = &record->relocation;
		uint64_t index = ELF64_R_SYM(relocation->r_info);

		for (struct site *slot = sites_from(slots->items, end, relocation->r_offset);
		     slot < end && slot->address == relocation->r_offset && !slot->is_settled; slot++) {
			slot->is_settled = true;
			if (index)
				slot->symbol = name_of_import(file, section, index, lookup);
			else
				add_target(lookup, resolvers, relocation->r_addend, slot->origin);
		}
	}
}

static void settle_stubs(struct lookup *lookup, const struct targets *targets)
{
	vec_for_each(target, targets) {
		struct site *site = &lookup->sites[target->origin];

		if (target->symbol) {
			site->symbol = target->symbol;
			site->is_plt = site->is_settled = true;
		}
	}
}

void plt_symbolize(struct elf_file *file, struct lookup *lookup)
{
	auto_vec struct targets slots = {}, resolvers = {};

	for (size_t i = 0; i < ARRAY_SIZE(stub_sections); i++) {
		const Elf64_Shdr *section = elf_file_section(file, stub_sections[i]);

		if (!section)
			continue;
		lookup_for_range(site, lookup, section->sh_addr, section->sh_addr + section->sh_size)
			add_target(lookup, &slots, plt_stub_slot(file, section, site->address),
				   site - lookup->sites);
	}
	if (!slots.count)
		return;
	vec_sort(&slots, compare_addresses);
	for (size_t i = 0; i < ARRAY_SIZE(relocation_sections); i++)
		read_relocations(file, elf_file_section(file, relocation_sections[i]), lookup, &slots,
				 &resolvers);
	settle_stubs(lookup, &slots);
	if (!resolvers.count)
		return;
	vec_sort(&resolvers, compare_addresses);
	symtab_symbolize(file, lookup, resolvers.items, resolvers.items + resolvers.count);
	settle_stubs(lookup, &resolvers);
}
