/* The files that hold a module's debug data, each proven to belong to it. */
#pragma once

#include "ptop/symbols/lookup.h"
#include "ptop/symbols/module_internal.h"

/* A zeroed one is absent. */
struct debug_file {
	struct elf_file *file; /* whose descriptor this owns */
	char path[PATH_MAX];
};

/* By build id, and then by .gnu_debuglink. */
void debug_file_find(const struct module *module, struct lookup *lookup, struct debug_file *ret);

/* The file into which dwz moved what `owner`, at `owner_path`, shares with others. */
void debug_file_find_alt(const struct module *module, struct elf_file *owner, const char *owner_path,
			 struct lookup *lookup, struct debug_file *ret);

void debug_file_close(struct debug_file *debug);
