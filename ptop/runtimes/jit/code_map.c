#include "ptop/runtimes/jit/code_map.h"

#include "ptop/runtimes/jit/code_name.h"

/* Code is filed by its start, in the smallest buckets that are as large as it is. So it reaches into two. */
#define LEVEL_COUNT 6
#define LEVEL_SHIFT(level) (8 + 4 * (level))
#define SEARCH_STEPS_MAX 4096

void code_map_free(struct code_map *map)
{
	vec_free(&map->all);
	vec_free(&map->lines);
	vec_free(&map->newest);
	intern_free(&map->strings);
	intern_free(&map->buckets);
	map->levels = 0;
}

size_t code_map_bytes(const struct code_map *map)
{
	const size_t key_overhead = 32;

	return map->all.count * sizeof(struct code) + map->lines.count * sizeof(struct code_line) +
	       map->strings.keys.count +
	       (intern_count(&map->strings) + intern_count(&map->buckets)) * key_overhead;
}

int code_map_name(struct code_map *map, const char *name, size_t length, struct code *code)
{
	char text[CODE_NAME_SIZE];

	*(char *)mempcpy(text, name, MIN(length, sizeof(text) - 1)) = '\0';

	struct code_name parts = code_name_parse(text);

	code->function = intern_add(&map->strings, parts.function, strlen(parts.function));
	code->file = intern_add(&map->strings, parts.file, strlen(parts.file));
	code->start_line = parts.start_line;
	return code->function < 0 || code->file < 0 ? -ENOMEM : 0;
}

static uint64_t bucket_key(uint64_t address, int level)
{
	return (address >> LEVEL_SHIFT(level)) * LEVEL_COUNT + level;
}

int code_map_add(struct code_map *map, struct code code, uint64_t size)
{
	int level = 0;

	while (level < LEVEL_COUNT && size > UINT64_C(1) << LEVEL_SHIFT(level))
		level++;
	if (!size || level == LEVEL_COUNT || code.start > INT64_MAX)
		return 0;

	uint64_t key = bucket_key(code.start, level);
	int bucket = vec_reserve(&map->newest, 1) ?: vec_reserve(&map->all, 1) ?: intern_add(&map->buckets, &key, sizeof(key));

	if (bucket < 0)
		return bucket;
	if ((size_t)bucket == map->newest.count)
		map->newest.items[map->newest.count++] = -1;
	code.size = size;
	code.earlier = map->newest.items[bucket];
	map->newest.items[bucket] = map->all.count;
	map->all.items[map->all.count++] = code;
	map->levels |= 1U << level;
	return 0;
}

/* Goes through the buckets that can hold an address as through one list, newest first. */
struct search {
	int heads[2 * LEVEL_COUNT];
	size_t count;
};

static struct search start_search(const struct code_map *map, uint64_t address)
{
	struct search search = {};

	for (int level = 0; level < LEVEL_COUNT; level++) {
		for (uint64_t back = 0; back < 2 && (map->levels >> level & 1); back++) {
			uint64_t key = bucket_key(address, level) - back * LEVEL_COUNT;
			int bucket = intern_find(&map->buckets, &key, sizeof(key));

			if (bucket >= 0)
				search.heads[search.count++] = map->newest.items[bucket];
		}
	}
	return search;
}

static const struct code *next_code(const struct code_map *map, struct search *search)
{
	int *newest = search->heads;

	for (size_t i = 1; i < search->count; i++)
		newest = search->heads[i] > *newest ? &search->heads[i] : newest;
	if (!search->count || *newest < 0)
		return NULL;

	const struct code *code = &map->all.items[*newest];

	*newest = code->earlier;
	return code;
}

const struct code *code_map_find(const struct code_map *map, uint64_t address, uint64_t time_ns)
{
	struct search search = start_search(map, address);
	const struct code *found = NULL, *code;

	for (size_t steps = 0; (code = next_code(map, &search)); steps++) {
		if (steps == SEARCH_STEPS_MAX)
			return NULL;
		if (address - code->start >= code->size || code->placed.earliest_ns > time_ns)
			continue;
		if (code->function == CODE_NO_NAME)
			break;
		if (found && (found->function != code->function || found->file != code->file))
			return NULL;
		found = found ?: code;
		if (code->placed.latest_ns <= time_ns)
			break;
	}
	return found;
}

uint32_t code_map_line(const struct code_map *map, const struct code *code, uint64_t address)
{
	size_t low = 0, high = code->line_count;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (map->lines.items[code->first_line + middle].offset <= address - code->start)
			low = middle + 1;
		else
			high = middle;
	}
	return low ? map->lines.items[code->first_line + low - 1].line : 0;
}
