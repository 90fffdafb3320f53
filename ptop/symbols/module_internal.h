/* What the files of this folder know about a module. */
#pragma once

#include "ptop/symbols/elf_file.h"
#include "ptop/symbols/module.h"

struct module {
	struct elf_file *file;
	Elf *elf;
	char *path;
	const char *name;	      /* the last part of `path` */
	struct side_files side_files; /* zeroed when there are none */
	struct gopclntab *gopclntab;
	bool has_sought_gopclntab, skips_dwarf;
	int gopclntab_status; /* from gopclntab_open() */
};
