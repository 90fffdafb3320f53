/* Listing and fetching single uploads, as query.h declares. */
#include "common/json_text.h"
#include "witness/series/scan.h"

struct listed {
	struct upload_id id;
	json_t *entry;
};

struct listing {
	size_t limit;
	vec_of(struct listed) uploads;
	struct upload_id oldest; /* that can still make the list */
};

static int newest_first(const void *left, const void *right)
{
	const struct upload_id *a = left, *b = right;

	return compare_numbers(b->time_ms, a->time_ms) ?: compare_numbers(b->digest, a->digest);
}

static void listing_cut(struct listing *listing, size_t count)
{
	vec_sort(&listing->uploads, newest_first);
	while (listing->uploads.count > count)
		json_decref(listing->uploads.items[--listing->uploads.count].entry);
	if (count && listing->uploads.count == count)
		listing->oldest = listing->uploads.items[count - 1].id;
}

static int note_id(struct series_walk *walk, const struct series_datum *datum, struct error *error)
{
	struct listing *listing = walk->context;

	if (newest_first(&datum->upload, &listing->oldest) > 0)
		return 0;
	if (vec_push(&listing->uploads, (struct listed){ datum->upload }) < 0)
		return profile_explain(-ENOMEM, error);
	if (listing->uploads.count >= 2 * listing->limit)
		listing_cut(listing, listing->limit);
	return 0;
}

/* Those that all of the picked samples share. */
static json_t *common_labels(const struct scan *scan, const struct record *record)
{
	json_t *labels = NULL, *value;
	const char *name;
	void *next;

	for (size_t i = 0; i < record->group_count; i++) {
		int series = scan->picks.items[record->first_group + i];
		const char *packed = series == NOT_PICKED ? NULL : intern_key(&scan->series, series);

		if (packed && !labels) {
			labels = json_object();
			labels_for_each(label, packed)
				json_object_set_new(labels, label.name, json_string(label.value));
		} else if (packed) {
			json_object_foreach_safe(labels, next, name, value)
				if (!equals(json_string_value(value), labels_get(packed, name)))
					json_object_del(labels, name);
		}
	}
	return labels;
}

static json_t *describe(const struct scan *scan, const struct record *record)
{
	json_t *types = json_array();
	json_int_t total = 0;

	for (size_t i = 0; i < scan->records.type_count; i++)
		json_array_append_new(types, json_string(scan->types[i].id));
	for (size_t group = record->first_group; group < record->first_group + record->group_count; group++)
		total += scan->picks.items[group] == NOT_PICKED ? 0 : scan_total(scan, group, 0);
	return json_pack("{ss sI sf so so so*}", "id", upload_id_text(record->id).text, "time_ms",
			 (json_int_t)record->id.time_ms, "duration_sec",
			 (double)record->duration_ns / NS_PER_SEC, "labels", common_labels(scan, record),
			 "types", types, "total", scan->wanted_count ? json_integer(total) : NULL);
}

static int describe_block(struct scan *scan)
{
	struct listing *listing = scan->context;

	vec_for_each(record, &scan->records.all) {
		if (!scan_has_picked(scan, record) || newest_first(&record->id, &listing->oldest) > 0)
			continue;

		auto_json json_t *entry = describe(scan, record);

		if (!entry || vec_reserve(&listing->uploads, 1) < 0)
			return sql_explain(&scan->sql, -ENOMEM);
		listing->uploads.items[listing->uploads.count++] =
			(struct listed){ record->id, json_incref(entry) };
	}
	return 0;
}

static void listing_free(struct listing *listing)
{
	listing_cut(listing, 0);
	vec_free(&listing->uploads);
}

/* The first pass finds how far back the list reaches, so that the second describes only what is on it. */
int series_uploads(struct series_store *store, const struct series_query *query, size_t limit, json_t **ret,
		   struct error *error)
{
	auto_release(listing_free) struct listing listing = { MAX(limit, 1) };
	auto_json json_t *list = json_array();
	struct series_walk walk = { .visit = note_id, .context = &listing };
	struct series_query recent = *query;
	int result = series_walk(store, query, &walk, error);

	intern_free(&walk.lines);
	listing_cut(&listing, listing.limit);
	listing.uploads.count = 0;
	recent.start_ms = MAX(recent.start_ms, listing.oldest.time_ms);
	recent.types[1] = NULL;
	result = result
			 ?: scan_run(store, &recent, &(struct scan_visitor){ .block = describe_block },
				     &listing, error);
	if (result < 0)
		return result;
	listing_cut(&listing, limit);
	vec_for_each(upload, &listing.uploads)
		result = result ?: json_array_append(list, upload->entry);
	if (result < 0 || !list)
		return profile_explain(-ENOMEM, error);
	*ret = take_pointer(list);
	return 0;
}

int series_fetch(struct series_store *store, const char *tenant, const char *id, struct profile **ret,
		 struct error *error)
{
	struct series_query query = { .tenant = tenant, .upload_ids = { &id, 1 } };
	auto_json json_t *list = NULL;
	int result = series_uploads(store, &query, 1, &list, error);
	const json_t *types = json_object_get(json_array_get(list, 0), "types");

	if (result < 0)
		return result;
	if (!types)
		return error_set(error, -ENOENT, "there is no upload %s; it may have expired", id);
	for (size_t i = 0; i < json_array_size(types); i++)
		query.types[i] = json_string_value(json_array_get(types, i));
	return series_merge(store, &query, DETAIL_LINES, 0, ret, NULL, error);
}
