#include "ptop/runtimes/cache.h"

#define ENTRY_BYTES 48

static size_t all_bytes;

void *cache_find(const struct cache *cache, const void *key, size_t key_size)
{
	int id = intern_find(&cache->keys, key, key_size);

	return id < 0 ? NULL : cache->values.items[id];
}

int cache_keep(struct cache *cache, const void *key, size_t key_size, void *value, size_t value_size)
{
	size_t bytes = key_size + value_size + ENTRY_BYTES;

	if (cache->bytes + bytes > CACHE_BYTES_MAX || all_bytes + bytes > ALL_CACHES_BYTES_MAX)
		cache_free(cache);

	int id = vec_reserve(&cache->values, 1) ?: intern_add(&cache->keys, key, key_size);

	if (id < 0) {
		free(value);
		return id;
	}
	if ((size_t)id < cache->values.count)
		free(cache->values.items[id]);
	cache->values.count = intern_count(&cache->keys);
	cache->values.items[id] = value;
	cache->bytes += bytes;
	all_bytes += bytes;
	return 0;
}

void cache_free(struct cache *cache)
{
	vec_for_each(value, &cache->values)
		free(*value);
	vec_free(&cache->values);
	intern_free(&cache->keys);
	all_bytes -= cache->bytes;
	cache->bytes = 0;
}
