#include "ptop/worker/sites.h"

#include "ptop/channel.h"

/* A target can make up names without end. Past this, a new one is not kept. */
#define SOURCES_BYTES_MAX (64 * MIB)

void sites_free(struct sites *sites)
{
	vec_for_each(rule, &sites->rules)
		rule_free(rule);
	vec_for_each(name, &sites->kernel_names)
		free(*name);
	vec_free(&sites->rules);
	vec_free(&sites->kernel_names);
	intern_free(&sites->all);
	intern_free(&sites->kernel_ids);
	intern_free(&sites->sources);
	vec_free(&sites->scratch);
}

int sites_add(struct sites *sites, struct site site)
{
	int id = vec_reserve(&sites->rules, 1) ?: intern_add(&sites->all, &site, sizeof(site));

	if (id != (int)sites->rules.count)
		return id;

	struct binary *binary = binaries_get(sites->binaries, site.file);
	struct rule rule = { .kind = RULE_UNKNOWN_CODE };

	/* Reading a mapped file that has been cut short would kill us. */
	if (binary && !binary_has_changed(binary))
		rule = rulebook_find(&binary->rules, site.file_offset, site.is_call);
	sites->rules.items[sites->rules.count++] = rule;
	return id;
}

/* A source's key is its two line numbers and its three strings. */
int sites_add_source(struct sites *sites, const struct source_site *source)
{
	const uint32_t lines[] = { source->line, source->start_line };
	const char *const strings[] = { source->mapping, source->function, source->file };
	struct buffer *key = &sites->scratch;

	key->count = 0;

	int id = buffer_append(key, lines, sizeof(lines));

	for (size_t i = 0; id == 0 && i < ARRAY_SIZE(strings); i++)
		id = buffer_append(key, strings[i], strlen(strings[i]) + 1);
	if (id == 0)
		id = sites->sources.keys.count < SOURCES_BYTES_MAX
			     ? intern_add(&sites->sources, key->items, key->count)
			     : intern_find(&sites->sources, key->items, key->count);
	if (id == -ENOENT)
		return sites_add(sites, (struct site){ .file = FILE_ANONYMOUS });
	return id < 0 ? id : sites_add(sites, (struct site){ id, FILE_SOURCE });
}

struct source_site sites_source(const struct sites *sites, const struct site *site)
{
	const uint32_t *lines = intern_key(&sites->sources, site->file_offset);
	const char *mapping = (const char *)(lines + 2), *function = mapping + strlen(mapping) + 1;

	return (struct source_site){ mapping, function, function + strlen(function) + 1, lines[0], lines[1] };
}

int sites_add_kernel_name(struct sites *sites, uint64_t id, const char *name, size_t size)
{
	if (intern_find(&sites->kernel_ids, &id, sizeof(id)) >= 0)
		return 0;

	auto_free char *copy = strndup(name, size);

	if (!copy || vec_reserve(&sites->kernel_names, 1) < 0 ||
	    intern_add(&sites->kernel_ids, &id, sizeof(id)) < 0)
		return -ENOMEM;
	return vec_push(&sites->kernel_names, take_pointer(copy));
}

const char *sites_kernel_name(const struct sites *sites, uint64_t id)
{
	int index = intern_find(&sites->kernel_ids, &id, sizeof(id));

	return index < 0 ? NULL : sites->kernel_names.items[index];
}
