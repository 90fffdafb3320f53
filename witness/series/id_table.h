/*
 * From 64-bit keys to numbers, for tables of millions: it takes half the memory of an intern, and a lookup
 * touches one cache line. A zeroed one is empty.
 */
#pragma once

#include "common/base.h"

#define ID_TABLE_COUNT_MAX (6 * MIB)

struct __attribute__((packed)) id_slot {
	uint64_t key;
	uint32_t id_plus_one;
};

struct id_table {
	struct id_slot *slots;
	size_t count, slot_count;
};

/* Random for each process, so that no input can be prepared to collide. Odd. */
extern uint64_t id_table_secret;

/* -E2BIG at ID_TABLE_COUNT_MAX. */
int id_table_grow(struct id_table *table);
void id_table_free(struct id_table *table);

static inline size_t id_table_hash(uint64_t key)
{
	uint64_t mixed = key * id_table_secret;

	return (mixed ^ mixed >> 32) * id_table_secret >> 32;
}

static inline void id_table_prefetch(const struct id_table *table, uint64_t key)
{
	if (table->count)
		__builtin_prefetch(&table->slots[id_table_hash(key) & (table->slot_count - 1)]);
}

static inline struct id_slot *id_table_slot(const struct id_table *table, uint64_t key)
{
	for (size_t i = id_table_hash(key);; i++) {
		struct id_slot *slot = &table->slots[i & (table->slot_count - 1)];

		if (!slot->id_plus_one || slot->key == key)
			return slot;
	}
}

/* The key's number, or -1. */
static inline int id_table_find(const struct id_table *table, uint64_t key)
{
	return table->count ? (int)id_table_slot(table, key)->id_plus_one - 1 : -1;
}

/* The key's number, which is `id` when the key is new. */
static inline int id_table_add(struct id_table *table, uint64_t key, uint32_t id)
{
	int result = table->count < table->slot_count / 4 * 3 ? 0 : id_table_grow(table);

	if (result < 0)
		return result;

	struct id_slot *slot = id_table_slot(table, key);

	if (!slot->id_plus_one) {
		*slot = (struct id_slot){ key, id + 1 };
		table->count++;
	}
	return slot->id_plus_one - 1;
}
