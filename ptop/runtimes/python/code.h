/* What a code object says of its function, read from the process if it is still the one that was sampled. */
#pragma once

#include "ptop/runtimes/python/layout.h"
#include "ptop/runtimes/runtime.h"

/* A sample copies this much of a function's name. */
#define PYTHON_SAMPLED_NAME_BYTES 56

/* A code object as a sample saw it. Another at the same address differs, if only in its name. */
struct python_code_key {
	uint64_t address, file, name, lines;
	uint32_t first_line, bytecode_copy;
	uint64_t name_length;
	char name_text[PYTHON_SAMPLED_NAME_BYTES]; /* its start, if it is ASCII; then zeros */
};

struct python_code {
	const char *name, *file;
	uint64_t bytecode; /* where this copy of it starts */
	size_t size, table_size;
	uint8_t table[]; /* of lines; the two strings follow it */
};

/* Sets the key's name from the start of a string object, which must be copied as far as its sampled bytes. */
void python_code_key_set_name(struct python_code_key *key, const struct python_layout *layout,
			      const uint8_t *link, int string_at);

/* Returns -ESTALE when the object has been freed or is no code. The result is one block from malloc. */
int python_code_read(struct runtime_process *process, const struct python_layout *layout, uint64_t code_type,
		     const struct python_code_key *key, struct python_code **ret);
