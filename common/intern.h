/*
 * A set of byte strings that numbers them 0, 1, 2... in order of arrival. With a vec indexed by those
 * numbers, it is also our hash map. A zeroed one is empty. Struct keys must have no padding.
 */
#pragma once

#include "common/vec.h"

struct intern_entry {
	uint32_t offset, size;
};

struct intern_slot {
	uint32_t hash, id_plus_one;
};

struct intern {
	struct buffer keys;
	vec_of(struct intern_entry) entries;
	struct intern_slot *slots;
	size_t slot_count;
};

/* The key's number, which equals the earlier intern_count() when it is new, or -ENOMEM. */
int intern_add(struct intern *set, const void *key, size_t size);

/* Saves the cost of growing step by step when `extra` more keys are expected. */
int intern_reserve(struct intern *set, size_t extra);

/* The key's number, or -ENOENT. */
int intern_find(const struct intern *set, const void *key, size_t size);

/*
 * Every reader keeps what it decodes in such sets, so this one limit bounds them all: once new keys on this
 * thread have taken about `bytes`, intern_add() fails. SIZE_MAX lifts it. Returns whether the last was
 * reached.
 */
bool intern_limit_thread(size_t bytes);

/* Leaves the set empty and usable. */
void intern_free(struct intern *set);

static inline size_t intern_count(const struct intern *set)
{
	return set->entries.count;
}

/* Aligned to 8 bytes and followed by a NUL. Valid until the next intern_add(), so never pass it to that. */
static inline const void *intern_key(const struct intern *set, size_t id)
{
	return set->keys.items + set->entries.items[id].offset;
}

static inline size_t intern_key_size(const struct intern *set, size_t id)
{
	return set->entries.items[id].size;
}
