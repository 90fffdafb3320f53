/* What an instruction sequence says of its method or block, if it is still the one that was sampled. */
#pragma once

#include "ptop/runtimes/ruby/objects.h"

/* One as a sample saw it. */
struct ruby_iseq_key {
	uint64_t address, body, instructions, path, label, first_line;
	char label_text[RUBY_SMALLEST_OBJECT - RUBY_STRING_LENGTH]; /* its start, perhaps; then zeros */
};

struct ruby_iseq {
	const char *label, *path;
	size_t size, length;
	uint32_t lines[]; /* for each word of the instructions; the two strings follow */
};

/* Returns -ESTALE when it has been freed, or never was one. The result is one block from malloc. */
int ruby_iseq_read(struct runtime_process *process, const struct ruby_layout *layout,
		   const struct ruby_iseq_key *key, struct ruby_iseq **ret);
