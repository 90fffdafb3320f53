/*
 * One ELF file that the target has mapped. Its bytes are untrusted. Nothing here opens a path: the worker
 * may not, so other files come through `struct side_files`. "Address" means the link-time virtual address.
 */
#pragma once

#include <libelf.h>

#include "common/base.h"
#include "common/error.h"

struct module;
struct gopclntab;

/* Opens an absolute path in the target's root. Returns a descriptor that the caller closes, or -errno. */
struct side_files {
	int (*open)(void *context, const char *path);
	void *context;
};

/*
 * Reads the headers alone, so it is cheap. `path` is where the target sees the file. The module borrows
 * `fd`, which must outlive it. Returns -ENOEXEC for what is not a sound ELF file.
 */
int module_open(int fd, const char *path, const struct side_files *side_files, struct module **ret,
		struct error *error);
/* The same for an image in memory, such as the vDSO, which must outlive the module. */
int module_open_memory(const void *image, size_t size, const char *name, struct module **ret,
		       struct error *error);
void module_free(struct module *module);
DEFINE_RELEASE(struct module *, module_free)

/* Lower-case hex, or "". */
const char *module_build_id(const struct module *module);

/* Returns -ERANGE unless a loadable segment holds that offset. */
int module_address_of(const struct module *module, uint64_t file_offset, uint64_t *ret_address);

/* The same for the start of an executable mapping of that size, which may begin before its segment does. */
int module_code_address_of(const struct module *module, uint64_t file_offset, uint64_t size,
			   uint64_t *ret_address);

/* The last segment of that type, or NULL. Of those that are loaded, it is the one with the variables. */
const Elf64_Phdr *module_last_segment(const struct module *module, uint32_t type);

/*
 * Sets the file offset of each function that the module defines under one of these names, and 0 for the rest.
 * A huge table of private symbols is not searched.
 */
void module_find_functions(struct module *module, const char *const *names, size_t count,
			   uint64_t *file_offsets);

struct module_symbol {
	uint64_t address, size; /* for a thread-local variable, the offset in the module's block */
	bool is_defined;
};

static inline bool module_symbol_holds(const struct module_symbol *symbol, uint64_t address)
{
	return address - symbol->address < symbol->size;
}

/* Finds symbols of any kind, as module_find_functions() does. Names are at most 95 bytes. */
void module_find_symbols(struct module *module, const char *const *names, size_t count,
			 struct module_symbol *symbols);

/* Whether the module exports a symbol of that name. It takes a few reads, however large the module is. */
bool module_exports(struct module *module, const char *name);

/* Copies what the file has at that offset from an exported symbol. Returns false if it has nothing there. */
bool module_read_export(struct module *module, const char *name, uint64_t offset, void *out, size_t size);

/* Copies the start of a section, and what follows a short one. Returns false without such a section. */
bool module_read_section(const struct module *module, const char *name, void *out, size_t size);

struct module_relocation {
	uint64_t address, target; /* the target is the symbol's value and the addend */
};

/* Finds a relocation of that type that refers to the module itself, or to a symbol that it defines. */
bool module_find_own_relocation(const struct module *module, uint32_t type, struct module_relocation *ret);

/* Copies what the file has at that address. Returns false if it has nothing there. */
bool module_read(const struct module *module, uint64_t address, void *out, size_t size);

/* For the unwinder: the mapped file, and Go's table (NULL for other code), both owned by the module. */
Elf *module_elf(const struct module *module);
struct gopclntab *module_gopclntab(struct module *module);

/* While this is set, functions are named by their symbols alone: no lines and no inlined functions. */
void module_skip_dwarf(struct module *module, bool skips);

/* Gives back the file pages that were touched, which count as RSS. Pointers into them stay valid. */
void module_drop_pages(struct module *module);
