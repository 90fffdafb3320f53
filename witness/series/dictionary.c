#include "witness/series/dictionary.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#define GOLDEN_RATIO UINT64_C(0x9e3779b97f4a7c15)
/* With many services, no dictionary stays in the cache. A new stack most often differs near its leaf. */
#define PREFETCHED_FRAMES 8
#define PREFETCHED_SAMPLES 4

/* Both factors depend on the secret, so no input can be prepared to cancel one. */
static inline uint64_t chain(uint64_t hash, uint64_t next)
{
	unsigned __int128 product = (unsigned __int128)(hash ^ GOLDEN_RATIO) * (next ^ id_table_secret);

	return (uint64_t)(product >> 64) ^ (uint64_t)product;
}

/* One table serves every section, so each starts its hashes apart. */
static inline uint64_t seed_of(enum symbol_section section)
{
	return chain(id_table_secret * GOLDEN_RATIO, section);
}

static uint64_t hash_function(const struct profile_hashes *hashes, const struct profile_function *function)
{
	uint64_t hash = chain(seed_of(SECTION_FUNCTIONS), function->start_line);

	hash = chain(hash, hashes->strings[function->name]);
	hash = chain(hash, hashes->strings[function->system_name]);
	return chain(hash, hashes->strings[function->file]);
}

/* An address says nothing more once its lines are known, and would multiply the stacks. */
static uint64_t hash_location(const struct profile_hashes *hashes, const struct profile_location *location)
{
	uint64_t hash =
		chain(seed_of(SECTION_LOCATIONS),
		      location->mapping == PROFILE_NO_MAPPING ? 0 : hashes->mappings[location->mapping]);

	for (size_t i = 0; i < location->line_count; i++)
		hash = chain(chain(hash, hashes->functions[location->lines[i].function]),
			     location->lines[i].line);
	return location->line_count ? hash : chain(hash, location->file_offset);
}

static uint64_t hash_stack(const struct profile_hashes *hashes, const struct profile_sample *sample)
{
	uint64_t hash = seed_of(SECTION_NODES);

	for (size_t i = sample->depth; i-- > 0;)
		hash = chain(hash, hashes->locations[sample->locations[i]]);
	return hash;
}

int profile_hashes_make(const struct profile *profile, struct profile_hashes *ret)
{
	size_t strings = intern_count(&profile->strings), mappings = intern_count(&profile->mappings);
	size_t functions = intern_count(&profile->functions), locations = intern_count(&profile->locations);
	size_t samples = profile_sample_count(profile);
	struct profile_hashes out = { reallocarray(NULL, strings + mappings + functions + locations + samples,
						   sizeof(uint64_t)) };

	if (!out.strings)
		return -ENOMEM;
	out.mappings = out.strings + strings;
	out.functions = out.mappings + mappings;
	out.locations = out.functions + functions;
	out.stacks = out.locations + locations;
	for (size_t id = 0; id < strings; id++)
		out.strings[id] = XXH3_64bits_withSeed(profile_string(profile, id),
						       intern_key_size(&profile->strings, id),
						       seed_of(SECTION_STRINGS));
	for (size_t id = 0; id < mappings; id++)
		out.mappings[id] = chain(
			chain(seed_of(SECTION_MAPPINGS), out.strings[profile_mapping(profile, id)->file]),
			out.strings[profile_mapping(profile, id)->build_id]);
	for (size_t id = 0; id < functions; id++)
		out.functions[id] = hash_function(&out, profile_function(profile, id));
	for (size_t id = 0; id < locations; id++)
		out.locations[id] = hash_location(&out, profile_location(profile, id));
	for (size_t id = 0; id < samples; id++)
		out.stacks[id] = hash_stack(&out, profile_sample(profile, id));
	*ret = out;
	return 0;
}

void profile_hashes_free(struct profile_hashes *hashes)
{
	free(hashes->strings);
	*hashes = (struct profile_hashes){};
}

/* Gives the row's number. When the row is new, also gives the section to which the caller must write it. */
static struct packer *claim(struct dictionary_update *update, enum symbol_section section, uint64_t hash,
			    uint32_t *ret_id)
{
	uint32_t *count = &update->dictionary->counts[section];
	int id = id_table_add(&update->dictionary->ids, hash, *count);

	update->fault = update->fault ?: MIN(id, 0);
	*ret_id = MAX(id, 0);
	if ((uint32_t)id != *count)
		return NULL;
	++*count;
	return &update->added.parts[section];
}

static uint32_t add_string(struct dictionary_update *update, uint32_t string)
{
	uint32_t id;
	struct packer *out = claim(update, SECTION_STRINGS, update->hashes->strings[string], &id);

	if (out)
		pack_raw(out, profile_string(update->profile, string),
			 intern_key_size(&update->profile->strings, string) + 1);
	return id;
}

static uint32_t add_mapping(struct dictionary_update *update, uint32_t mapping)
{
	uint32_t id;
	struct packer *out = claim(update, SECTION_MAPPINGS, update->hashes->mappings[mapping], &id);

	if (out) {
		pack_number(out, add_string(update, profile_mapping(update->profile, mapping)->file));
		pack_number(out, add_string(update, profile_mapping(update->profile, mapping)->build_id));
	}
	return id;
}

static uint32_t add_function(struct dictionary_update *update, uint32_t function)
{
	const struct profile_function *in = profile_function(update->profile, function);
	uint32_t id;
	struct packer *out = claim(update, SECTION_FUNCTIONS, update->hashes->functions[function], &id);

	if (out) {
		pack_number(out, add_string(update, in->name));
		pack_number(out, add_string(update, in->system_name));
		pack_number(out, add_string(update, in->file));
		pack_number(out, in->start_line);
	}
	return id;
}

static uint32_t add_location(struct dictionary_update *update, uint32_t location)
{
	const struct profile_location *in = profile_location(update->profile, location);
	uint32_t id;
	struct packer *out = claim(update, SECTION_LOCATIONS, update->hashes->locations[location], &id);

	if (!out)
		return id;
	/* The main executable stays the first mapping. */
	if (in->mapping != PROFILE_NO_MAPPING && !update->dictionary->counts[SECTION_MAPPINGS])
		add_mapping(update, 0);
	pack_number(out, in->mapping == PROFILE_NO_MAPPING ? 0 : add_mapping(update, in->mapping) + 1);
	pack_number(out, in->line_count);
	if (!in->line_count)
		pack_number(out, in->file_offset);
	for (size_t i = 0; i < in->line_count; i++) {
		pack_number(out, add_function(update, in->lines[i].function));
		pack_number(out, in->lines[i].line);
	}
	return id;
}

/* The root has no row, so a node's number is its row's plus one, and a miss gives the root. */
static uint32_t find_node(const struct dictionary_update *update, uint64_t hash)
{
	return id_table_find(&update->dictionary->ids, hash) + 1;
}

static uint32_t add_path(struct dictionary_update *update, const struct profile_sample *sample)
{
	uint64_t *path = update->path.items, hash = seed_of(SECTION_NODES);
	uint32_t node = 0, row;
	size_t known = 1;

	for (size_t i = sample->depth; i-- > 0;) {
		path[i] = hash = chain(hash, update->hashes->locations[sample->locations[i]]);
		if (i < PREFETCHED_FRAMES) {
			id_table_prefetch(&update->dictionary->ids, hash);
			id_table_prefetch(&update->dictionary->ids,
					  update->hashes->locations[sample->locations[i]]);
		}
	}
	while (known < sample->depth && !(node = find_node(update, path[known])))
		known++;
	while (known-- > 0 && !update->fault) {
		struct packer *out = claim(update, SECTION_NODES, path[known], &row);

		if (out) {
			pack_number(out, row - node);
			pack_number(out, add_location(update, sample->locations[known]));
		}
		node = row + 1;
	}
	return node;
}

uint32_t dictionary_add_stack(struct dictionary_update *update, size_t sample)
{
	const struct profile_sample *in = profile_sample(update->profile, sample);
	uint32_t node = find_node(update, update->hashes->stacks[sample]);

	if (sample + PREFETCHED_SAMPLES < profile_sample_count(update->profile))
		id_table_prefetch(&update->dictionary->ids,
				  update->hashes->stacks[sample + PREFETCHED_SAMPLES]);
	if (node || !in->depth)
		return node;
	update->fault = update->fault ?: vec_reserve(&update->path, in->depth);
	return update->fault ? 0 : add_path(update, in);
}

void dictionary_update_free(struct dictionary_update *update)
{
	symbol_sections_free(&update->added);
	vec_free(&update->path);
}
