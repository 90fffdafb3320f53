#include "ptop/worker/sites.h"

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
