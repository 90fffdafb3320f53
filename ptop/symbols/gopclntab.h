/* Go's own function table, which survives stripping. */
#pragma once

#include "common/base.h"

struct elf_file;
struct gopclntab;
struct lookup;

/* What the unwinder needs at one address. */
struct go_frame {
	char name[64];	   /* of the real function, not an inlined one; cut to fit */
	uint32_t sp_delta; /* how far the stack pointer has moved since the function's entry */
	bool is_top;	   /* nothing calls it: the root of a stack */
	bool writes_sp;	   /* it may have switched stacks, so sp_delta may not hold */
};

/* Returns -ENOENT outside Go code (as in cgo's C functions) and -EBADMSG for a damaged table. */
int gopclntab_frame(struct gopclntab *table, uint64_t address, struct go_frame *ret);

/*
 * The table borrows `file`, and is released with free(). Returns -ENOENT for a file that Go did not link,
 * and -EBADMSG for a table that is damaged or from before Go 1.18.
 */
int gopclntab_open(struct elf_file *file, struct gopclntab **ret);

/* The address that stands for the call whose body was inlined at `address`. -ENOENT where none was. */
int gopclntab_inliner(struct gopclntab *table, uint64_t address, uint64_t *ret);

struct go_code {
	uint64_t address, file_offset, size;
};

/* Finds functions of the runtime by name. One that is absent gets the size 0. */
void gopclntab_find_runtime(struct gopclntab *table, const char *const *names, size_t count,
			    struct go_code *found);

bool gopclntab_is_since_1_20(const struct gopclntab *table);

/* Settles the sites that are Go code. */
void gopclntab_symbolize(struct gopclntab *table, struct lookup *lookup);
