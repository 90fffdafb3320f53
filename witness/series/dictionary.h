/*
 * Which symbols a partition has, by the hashes of their content. It holds no text, and a stack that was seen
 * before costs one lookup. Hashes have 64 bits and a secret seed, so two in a full partition collide with a
 * chance of about one in a hundred million.
 */
#pragma once

#include "witness/series/id_table.h"
#include "witness/series/symbols.h"

/* By id. Working these out needs no dictionary, so the thread that decoded the profile does it. */
struct profile_hashes {
	uint64_t *strings, *mappings, *functions, *locations, *stacks;
};

int profile_hashes_make(const struct profile *profile, struct profile_hashes *ret);
void profile_hashes_free(struct profile_hashes *hashes);

/* A zeroed one is empty. */
struct dictionary {
	struct id_table ids;
	uint32_t counts[SECTION_COUNT];
};

/* One profile on its way into a dictionary. After a fault, the dictionary is spoilt. */
struct dictionary_update {
	struct dictionary *dictionary;
	const struct profile *profile;
	const struct profile_hashes *hashes;

	struct symbol_sections added;
	vec_of(uint64_t) path;
	int fault;
};

/* The number of that sample's stack. */
uint32_t dictionary_add_stack(struct dictionary_update *update, size_t sample);
void dictionary_update_free(struct dictionary_update *update);
