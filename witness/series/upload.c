#include "witness/series/upload.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "common/text.h"
#include "witness/series/types.h"

#define NO_GROUP UINT32_MAX
/* Some clients give microseconds or seconds for nanoseconds, which lands in 1970. */
#define EARLIEST_TIME_NS (INT64_C(366) * 86400 * (int64_t)NS_PER_SEC)

struct group_key {
	uint64_t series;
	struct span_link link;
};

struct grouping {
	struct upload *upload;
	struct labels common, scratch;
	struct span_link link;
	/* Label sets that differ only in their span are spelt out once. */
	struct intern choices, groups;
	vec_of(uint32_t) series_of_choice;
	vec_of(struct profile_label) choice;
	struct error *error;
};

uint64_t upload_digest(uint64_t digest, const void *bytes, size_t size)
{
	return XXH3_64bits_withSeed(bytes, size, digest);
}

/* Returns whether the label belongs in a series. An id never does, even one that cannot be read. */
static bool sort_label(const char *name, const char *value, struct span_link *link)
{
	if (equals(name, "span_id") || equals(name, "profile_id"))
		span_id_parse(value, link);
	else if (equals(name, "trace_id"))
		trace_id_parse(value, link);
	else
		return *name && *value && !starts_with(name, "__");
	return false;
}

static int take_common_labels(struct grouping *grouping, const struct labels *labels)
{
	int result = labels_set(&grouping->common, LABEL_SERVICE, UPLOAD_SERVICE_UNKNOWN, grouping->error);

	labels_for_each(label, labels_packed(labels))
		if (result == 0 && sort_label(label.name, label.value, &grouping->link))
			result = labels_set(&grouping->common, label.name, label.value, grouping->error);
	return result;
}

/* The upload's own labels win over those of its samples. */
static int add_series(struct grouping *grouping)
{
	struct upload *upload = grouping->upload;
	struct labels *labels = &grouping->scratch;
	char name[LABEL_NAME_MAX + 1];

	if (labels_copy(labels, &grouping->common) < 0)
		return profile_explain(-ENOMEM, grouping->error);
	vec_for_each(label, &grouping->choice) {
		const char *key = profile_string(upload->profile, label->key);
		const char *text = profile_string(upload->profile, label->text);
		char value[LABEL_VALUE_MAX + 1];

		if (label_spell(key, name) && *labels_get(labels_packed(&grouping->common), name))
			continue;
		text_clean(value, sizeof(value), text, strlen(text));

		int result = labels_set(labels, key, value, grouping->error);

		if (result < 0)
			return result;
	}

	int series = intern_add(&upload->series, labels->packed.items, labels->packed.count);

	if (series < 0 || vec_push(&grouping->series_of_choice, series) < 0 ||
	    ((size_t)series == upload->type_bits.count && vec_push(&upload->type_bits, 0) < 0))
		return profile_explain(-ENOMEM, grouping->error);
	return 0;
}

static int find_series(struct grouping *grouping, uint32_t label_set, struct group_key *ret)
{
	const struct profile *profile = grouping->upload->profile;
	size_t count;
	const struct profile_label *labels = profile_labels(profile, label_set, &count);

	ret->link = grouping->link;
	grouping->choice.count = 0;
	for (size_t i = 0; i < count; i++)
		if (sort_label(profile_string(profile, labels[i].key),
			       profile_string(profile, labels[i].text), &ret->link) &&
		    vec_push(&grouping->choice, labels[i]) < 0)
			return profile_explain(-ENOMEM, grouping->error);

	int choice = intern_add(&grouping->choices, grouping->choice.items,
				grouping->choice.count * sizeof(*labels));

	if (choice < 0)
		return profile_explain(choice, grouping->error);

	int result = (size_t)choice == grouping->series_of_choice.count ? add_series(grouping) : 0;

	if (result == 0)
		ret->series = grouping->series_of_choice.items[choice];
	return result;
}

static int find_group(struct grouping *grouping, uint32_t label_set)
{
	struct records *head = &grouping->upload->head;
	struct group_key key = {};
	int result = find_series(grouping, label_set, &key);

	if (result < 0)
		return result;

	int group = intern_add(&grouping->groups, &key, sizeof(key));

	if (group < 0 || vec_reserve(&head->groups, 1) < 0 ||
	    vec_reserve(&head->totals, head->type_count) < 0)
		return profile_explain(-ENOMEM, grouping->error);
	if ((size_t)group == head->groups.count) {
		head->groups.items[head->groups.count++] =
			(struct record_group){ (int64_t)key.series, key.link };
		for (size_t type = 0; type < head->type_count; type++)
			head->totals.items[head->totals.count++] = 0;
	}
	grouping->upload->groups.items[label_set] = group;
	return 0;
}

/* A bit for each type in which the sample has a value. A negative one counts as none. */
static uint32_t type_bits_of(const struct profile *profile, size_t sample)
{
	uint32_t bits = 0;

	for (size_t type = 0; type < profile->type_count; type++)
		bits |= (uint32_t)(profile_values(profile, sample)[type] > 0) << type;
	return bits;
}

static int group_samples(struct grouping *grouping)
{
	struct upload *upload = grouping->upload;
	const struct profile *profile = upload->profile;
	size_t sets = intern_count(&profile->label_sets);

	if (vec_reserve(&upload->groups, sets) < 0)
		return profile_explain(-ENOMEM, grouping->error);
	while (upload->groups.count < sets)
		upload->groups.items[upload->groups.count++] = NO_GROUP;
	for (size_t sample = 0; sample < profile_sample_count(profile); sample++) {
		uint32_t bits = type_bits_of(profile, sample), set = profile_sample(profile, sample)->labels;
		int result = bits && upload->groups.items[set] == NO_GROUP ? find_group(grouping, set) : 0;

		if (result < 0)
			return result;
		if (bits)
			upload->type_bits
				.items[upload->head.groups.items[upload->groups.items[set]].series] |= bits;
	}
	/* That an idle process spent nothing is a measurement too. */
	return upload->head.groups.count ? 0 : find_group(grouping, PROFILE_NO_LABELS);
}

static int name_stream(struct upload *upload, const char *tenant, const char *service, const char *name,
		       struct error *error)
{
	struct series_type types[PROFILE_TYPES_MAX];
	struct packer key = {};
	int result = 0;

	pack_raw(&key, tenant, strlen(tenant) + 1);
	pack_raw(&key, service, strlen(service) + 1);
	for (size_t i = 0; result == 0 && i < upload->profile->type_count; i++) {
		result = series_type_of(name, upload->profile, i, &types[i], error);
		for (size_t earlier = 0; result == 0 && earlier < i; earlier++)
			if (equals(types[earlier].id, types[i].id))
				result = error_set(error, -EINVAL, "the profile has the type %s twice",
						   types[i].id);
		if (result == 0)
			pack_raw(&key, types[i].id, strlen(types[i].id));
		pack_raw(&key, i + 1 < upload->profile->type_count ? "\n" : "", 1);
	}
	upload->stream = key.bytes;
	if (result < 0 || key.failed)
		return result ?: profile_explain(-ENOMEM, error);
	upload->service = (const char *)key.bytes.items + strlen(tenant) + 1;
	upload->types = upload->service + strlen(service) + 1;
	return 0;
}

static int identify(struct upload *upload, const struct upload_source *source, struct error *error)
{
	const struct profile *profile = upload->profile;
	int64_t now_ns = clock_ns(CLOCK_REALTIME), time_ns = profile->time_ns;
	int64_t ahead_min = (time_ns - now_ns) / (60 * (int64_t)NS_PER_SEC);
	uint64_t digest = upload_digest(source->digest, upload->stream.items, upload->stream.count);

	if (ahead_min >= UPLOAD_AHEAD_MAX_MIN)
		return error_set(
			error, -ERANGE,
			"the profile's time is %lld minutes ahead of the hub's clock; the limit is %d",
			(long long)ahead_min, UPLOAD_AHEAD_MAX_MIN);
	/* Without a time, a retry cannot be told from a process that did the same again. */
	if (time_ns < EARLIEST_TIME_NS) {
		time_ns = now_ns;
		arc4random_buf(&digest, sizeof(digest));
	}
	digest = upload_digest(digest, labels_packed(source->labels), source->labels->packed.count);

	struct record record = { .id = upload_id_make(time_ns / (int64_t)NS_PER_MS, digest),
				 .duration_ns = profile->duration_ns,
				 .period = profile->period,
				 .group_count = upload->head.groups.count };

	if (vec_push(&upload->head.all, record) < 0 || profile_hashes_make(profile, &upload->hashes) < 0)
		return profile_explain(-ENOMEM, error);
	return 0;
}

static void grouping_free(struct grouping *grouping)
{
	labels_free(&grouping->common);
	labels_free(&grouping->scratch);
	intern_free(&grouping->choices);
	intern_free(&grouping->groups);
	vec_free(&grouping->series_of_choice);
	vec_free(&grouping->choice);
}

int upload_prepare(struct upload *upload, const char *tenant, const struct upload_source *source,
		   struct profile *profile, struct error *error)
{
	auto_release(grouping_free) struct grouping grouping = { .upload = upload, .error = error };

	upload->profile = profile;
	upload->head.type_count = profile->type_count;

	int result = take_common_labels(&grouping, source->labels) ?: group_samples(&grouping);

	result = result
			 ?: name_stream(upload, tenant,
					labels_get(labels_packed(&grouping.common), LABEL_SERVICE),
					source->name, error);
	return result ?: identify(upload, source, error);
}

void upload_free(struct upload *upload)
{
	profile_free(upload->profile);
	profile_hashes_free(&upload->hashes);
	vec_free(&upload->stream);
	intern_free(&upload->series);
	vec_free(&upload->type_bits);
	records_free(&upload->head);
	vec_free(&upload->groups);
}

struct placed_sample {
	uint32_t group, stack, sample;
};

static int by_place(const void *left, const void *right)
{
	const struct placed_sample *a = left, *b = right;

	return compare_numbers(a->group, b->group) ?: compare_numbers(a->stack, b->stack);
}

/* Samples that differed only in what is not kept become one. */
static void gather(struct upload *upload, const struct placed_sample *placed, size_t count,
		   struct record_samples *out)
{
	size_t types = upload->head.type_count;

	for (size_t i = 0; i < count; i++) {
		const int64_t *values = profile_values(upload->profile, placed[i].sample);

		if (i == 0 || by_place(&placed[i - 1], &placed[i])) {
			upload->head.groups.items[placed[i].group].sample_count++;
			out->stacks.items[out->stacks.count++] = placed[i].stack;
			for (size_t type = 0; type < types; type++)
				out->values.items[out->values.count++] = 0;
		}
		for (size_t type = 0; type < types; type++) {
			out->values.items[out->values.count - types + type] += MAX(values[type], 0);
			upload->head.totals.items[placed[i].group * types + type] += MAX(values[type], 0);
		}
	}
}

int upload_encode(struct upload *upload, const int64_t *series_ids, struct dictionary *dictionary,
		  struct upload_bytes *out)
{
	const struct profile *profile = upload->profile;
	auto_release(dictionary_update_free) struct dictionary_update update = { dictionary, profile,
										 &upload->hashes };
	auto_release(record_samples_free) struct record_samples samples = {};
	auto_vec vec_of(struct placed_sample) placed = {};
	size_t count = profile_sample_count(profile);

	if (vec_reserve(&placed, count) < 0 || vec_reserve(&samples.stacks, count) < 0 ||
	    vec_reserve(&samples.values, count * profile->type_count) < 0)
		return -ENOMEM;
	for (size_t sample = 0; sample < count; sample++)
		if (type_bits_of(profile, sample))
			placed.items[placed.count++] = (struct placed_sample){
				upload->groups.items[profile_sample(profile, sample)->labels],
				dictionary_add_stack(&update, sample), sample
			};
	vec_sort(&placed, by_place);
	gather(upload, placed.items, placed.count, &samples);
	vec_for_each(group, &upload->head.groups)
		group->series = series_ids[group->series];
	record_write_body(&samples, profile->type_count, &out->body);
	upload->head.all.items[0].body_size = out->body.bytes.count;
	record_write_head(&upload->head, &upload->head.all.items[0], &out->head);
	symbol_sections_write(&update.added, &out->symbols);
	return update.fault ?: out->head.failed || out->symbols.failed || out->body.failed ? -ENOMEM : 0;
}

void upload_bytes_free(struct upload_bytes *bytes)
{
	vec_free(&bytes->head.bytes);
	vec_free(&bytes->symbols.bytes);
	vec_free(&bytes->body.bytes);
}
