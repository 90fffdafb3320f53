/*
 * What a module has read from a process, by a key of its own choosing. A key should hold what the sample
 * copied, so that memory which was freed and used again makes another key. A zeroed one is empty.
 */
#pragma once

#include "common/intern.h"

/* A cache starts again when it passes the first of these, or when all of them together pass the second. */
#define CACHE_BYTES_MAX (16 * MIB)
#define ALL_CACHES_BYTES_MAX (128 * MIB)

struct cache {
	struct intern keys;
	vec_of(void *) values;
	size_t bytes;
};

/* NULL for a new key. The value is valid until the next cache_keep(). */
void *cache_find(const struct cache *cache, const void *key, size_t key_size);

/* Takes `value`, which is one block from malloc, even if it fails. It replaces any that the key had. */
int cache_keep(struct cache *cache, const void *key, size_t key_size, void *value, size_t value_size);

void cache_free(struct cache *cache);
