/* Names from ELF symbol tables. */
#pragma once

#include "ptop/symbols/elf_file.h"
#include "ptop/symbols/lookup.h"

/*
 * Gives the sites that need a symbol the one that covers them, in one pass over each table. Exported names
 * come first, so that stripping renames nothing.
 */
void symtab_symbolize(struct elf_file *file, struct lookup *lookup, struct site *sites, struct site *end);

/* The name of a symbol of `table`, without its version, or 0. */
uint32_t symtab_name(struct elf_file *file, const Elf64_Shdr *table, const Elf64_Sym *symbol,
		     struct lookup *lookup);
