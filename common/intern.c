#include "common/intern.h"

#include <sys/auxv.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "common/meter.h"

#define FIRST_SLOT_COUNT 64
#define KEY_ALIGNMENT 8
#define KEY_OVERHEAD 32 /* its entry and its slots */

static _Thread_local size_t allowance = SIZE_MAX;

/* Differs for each process, so that no input can be prepared to collide. */
static uint64_t seed;

__attribute__((constructor)) static void choose_seed(void)
{
	/* These bytes also make the stack canary, so only a digest of them is kept. */
	seed = XXH3_64bits((const void *)getauxval(AT_RANDOM), 16);
}

static inline struct intern_slot *find_slot(const struct intern *set, uint32_t hash, const void *key,
					    size_t size)
{
	for (size_t i = hash;; i++) {
		struct intern_slot *slot = &set->slots[i & (set->slot_count - 1)];
		size_t id = slot->id_plus_one - 1;

		if (!slot->id_plus_one || (slot->hash == hash && intern_key_size(set, id) == size &&
					   (size == 0 || memcmp(intern_key(set, id), key, size) == 0)))
			return slot;
	}
}

static int grow_slots(struct intern *set, size_t key_count)
{
	size_t count = MAX(set->slot_count, FIRST_SLOT_COUNT);

	while (count < key_count * 2)
		count *= 2;

	struct intern_slot *slots = calloc(count, sizeof(*slots));

	if (!slots)
		return -ENOMEM;
	for (size_t old = 0; old < set->slot_count; old++) {
		size_t i = set->slots[old].hash;

		if (!set->slots[old].id_plus_one)
			continue;
		while (slots[i & (count - 1)].id_plus_one)
			i++;
		slots[i & (count - 1)] = set->slots[old];
	}
	free(set->slots);
	set->slots = slots;
	set->slot_count = count;
	return 0;
}

int intern_reserve(struct intern *set, size_t extra)
{
	size_t key_count = intern_count(set) + extra;

	return key_count * 2 > set->slot_count
		       ? grow_slots(set, key_count) ?: vec_reserve(&set->entries, extra)
		       : 0;
}

int intern_add(struct intern *set, const void *key, size_t size)
{
	if (intern_reserve(set, 1) < 0)
		return -ENOMEM;

	uint32_t hash = XXH3_64bits_withSeed(key, size, seed);
	struct intern_slot *slot = find_slot(set, hash, key, size);

	if (slot->id_plus_one)
		return slot->id_plus_one - 1;

	size_t offset = set->keys.count, padded = roundup(size + 1, KEY_ALIGNMENT);

	meter_note(padded + KEY_OVERHEAD);
	allowance -= MIN(allowance, padded + KEY_OVERHEAD);
	if (!allowance || offset + padded > UINT32_MAX || vec_reserve(&set->keys, padded) < 0 ||
	    vec_push(&set->entries, (struct intern_entry){ offset, size }) < 0)
		return -ENOMEM;
	memset(set->keys.items + offset + padded - KEY_ALIGNMENT, 0, KEY_ALIGNMENT);
	if (size)
		memcpy(set->keys.items + offset, key, size);
	set->keys.count += padded;
	*slot = (struct intern_slot){ hash, intern_count(set) };
	return slot->id_plus_one - 1;
}

int intern_find(const struct intern *set, const void *key, size_t size)
{
	if (!set->slot_count)
		return -ENOENT;

	const struct intern_slot *slot = find_slot(set, XXH3_64bits_withSeed(key, size, seed), key, size);

	return slot->id_plus_one ? (int)slot->id_plus_one - 1 : -ENOENT;
}

bool intern_limit_thread(size_t bytes)
{
	bool reached = !allowance;

	allowance = bytes;
	return reached;
}

void intern_free(struct intern *set)
{
	vec_free(&set->keys);
	vec_free(&set->entries);
	free(set->slots);
	*set = (struct intern){};
}
