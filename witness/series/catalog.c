/* The lists of query.h. */
#include "witness/series/scan.h"
#include "witness/series/store.h"

struct listing {
	struct intern *found;
	char name[LABEL_NAME_MAX + 1];
	struct intern names;
	struct labels labels;
};

static int add(struct scan *scan, const void *key, size_t size)
{
	struct listing *listing = scan->context;

	if (intern_add(listing->found, key, size) < 0)
		return sql_explain(&scan->sql, -ENOMEM);
	if (intern_count(listing->found) > SERIES_LISTED_MAX)
		return error_set(
			scan->sql.error, -E2BIG,
			"the list would have more than the limit of %d entries; narrow the selector or the range",
			SERIES_LISTED_MAX);
	return scan_check_labels(scan, listing->found);
}

static int add_text(struct scan *scan, const char *text)
{
	return *text ? add(scan, text, strlen(text)) : 0;
}

static int add_type(struct scan *scan, size_t type, const char *labels, bool has_data)
{
	(void)labels;
	return has_data ? add_text(scan, scan->types[type].id) : 0;
}

static int add_names(struct scan *scan, size_t type, const char *labels, bool has_data)
{
	int result = 0;

	if (!has_data)
		return 0;
	labels_for_each(label, labels_packed(&scan->type_labels[type]))
		result = result ?: add_text(scan, label.name);
	labels_for_each(label, labels)
		result = result ?: add_text(scan, label.name);
	return result;
}

static int add_value(struct scan *scan, size_t type, const char *labels, bool has_data)
{
	const struct listing *listing = scan->context;
	const char *value = labels_get(labels, listing->name);

	if (!has_data)
		return 0;
	return add_text(scan,
			*value ? value : labels_get(labels_packed(&scan->type_labels[type]), listing->name));
}

static int keep_named(struct scan *scan, const char *labels)
{
	struct listing *listing = scan->context;
	int result = 0;

	labels_for_each(label, labels)
		if (!intern_count(&listing->names) ||
		    intern_find(&listing->names, label.name, strlen(label.name)) >= 0)
			result = result ?: labels_put(&listing->labels, label);
	return sql_explain(&scan->sql, result);
}

static int add_set(struct scan *scan, size_t type, const char *labels, bool has_data)
{
	struct labels *set = &((struct listing *)scan->context)->labels;

	if (!has_data)
		return 0;
	set->packed.count = set->count = 0;
	return keep_named(scan, labels_packed(&scan->type_labels[type])) ?: keep_named(scan, labels) ?:
									    add(scan, labels_packed(set), set->packed.count);
}

static void listing_free(struct listing *listing)
{
	intern_free(&listing->names);
	labels_free(&listing->labels);
}

int series_types(struct series_store *store, const struct series_query *query, struct intern *ret,
		 struct error *error)
{
	return scan_run(store, query, &(struct scan_visitor){ .series = add_type }, &(struct listing){ ret },
			error);
}

int series_label_names(struct series_store *store, const struct series_query *query, struct intern *ret,
		       struct error *error)
{
	return scan_run(store, query, &(struct scan_visitor){ .series = add_names }, &(struct listing){ ret },
			error);
}

int series_label_values(struct series_store *store, const struct series_query *query, const char *name,
			struct intern *ret, struct error *error)
{
	struct listing listing = { ret };

	if (!label_spell(name, listing.name))
		return error_set(error, -EINVAL, "give the name of a label");
	return scan_run(store, query, &(struct scan_visitor){ .series = add_value }, &listing, error);
}

int series_label_sets(struct series_store *store, const struct series_query *query, struct texts names,
		      struct intern *ret, struct error *error)
{
	auto_release(listing_free) struct listing listing = { ret };

	for (size_t i = 0; i < names.count; i++) {
		label_spell(names.items[i], listing.name);
		if (intern_add(&listing.names, listing.name, strlen(listing.name)) < 0)
			return profile_explain(-ENOMEM, error);
	}
	return scan_run(store, query, &(struct scan_visitor){ .series = add_set }, &listing, error);
}

static int by_key(const void *left, const void *right, void *set)
{
	size_t a = *(const uintptr_t *)left, b = *(const uintptr_t *)right;

	return memcmp(intern_key(set, a), intern_key(set, b),
		      MIN(intern_key_size(set, a), intern_key_size(set, b)) + 1)
		       ?: compare_numbers(intern_key_size(set, a), intern_key_size(set, b));
}

int series_sorted(const struct intern *set, struct texts *ret)
{
	size_t count = intern_count(set);
	auto_free uintptr_t *ids = calloc(count + 1, sizeof(*ids));
	const char **items = ids ? calloc(count + 1, sizeof(*items)) : NULL;

	if (!items)
		return -ENOMEM;
	for (size_t i = 0; i < count; i++)
		ids[i] = i;
	qsort_r(ids, count, sizeof(*ids), by_key, (void *)set);
	for (size_t i = 0; i < count; i++)
		items[i] = intern_key(set, ids[i]);
	*ret = (struct texts){ items, count };
	return 0;
}

int series_extent(struct series_store *store, const char *tenant, int64_t ret_ms[2], struct error *error)
{
	auto_sql struct sql sql = {};
	int result = sql_open(&sql, series_store_directory(store), error);

	result = result
			 ?: sql_numbers(&sql,
					"WITH own AS (SELECT * FROM partitions WHERE stream IN "
					"  (SELECT id FROM streams WHERE tenant = ?1)) "
					"SELECT min(first_ms), max(last_ms) FROM ("
					"  SELECT first_ms, last_ms FROM own WHERE first_ms > 0 UNION ALL "
					"  SELECT b.first_ms, b.last_ms FROM own CROSS JOIN blocks b "
					"  ON b.id BETWEEN own.id << 20 AND (own.id + 1 << 20) - 1 "
					"  WHERE own.arrived_ms IS NULL)",
					SQL_VALUES(SQL_TEXT(tenant)), ret_ms);
	return MIN(result, 0);
}
