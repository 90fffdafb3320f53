#include "witness/formats/jfr_labels.h"

#include <inttypes.h>
#include <stdio.h>

#define TABLES_MEMORY_MAX (32 * MIB)
#define CONTEXT_LABELS_MAX 100

struct use {
	const struct profile *profile;
	uint64_t sample, context, span, span_name;
};

static int by_context_key(const void *left, const void *right)
{
	return compare_numbers((*(Push__JfrContextEntry *const *)left)->key,
			       (*(Push__JfrContextEntry *const *)right)->key);
}

static int by_string_key(const void *left, const void *right)
{
	return compare_numbers((*(Push__JfrString *const *)left)->key,
			       (*(Push__JfrString *const *)right)->key);
}

int jfr_labels_read(struct jfr_labels *labels, const void *bytes, size_t size, struct error *error)
{
	labels->arena.limit = TABLES_MEMORY_MAX;

	Push__JfrLabels *tables = arena_unpack(&labels->arena, &push__jfr_labels__descriptor, bytes, size);

	if (labels->arena.exhausted)
		return error_set(error, -EFBIG, "the labels decode to more than the limit of %zu MiB",
				 TABLES_MEMORY_MAX / MIB);
	if (!tables)
		return error_set(error, -EBADMSG, "the labels are cut short or corrupt");
	for (size_t i = 0; i < tables->n_contexts; i++)
		if (tables->contexts[i]->value && tables->contexts[i]->value->n_labels > CONTEXT_LABELS_MAX)
			return error_set(error, -EBADMSG, "a context has more than the limit of %d labels",
					 CONTEXT_LABELS_MAX);
	if (tables->n_contexts)
		qsort(tables->contexts, tables->n_contexts, sizeof(*tables->contexts), by_context_key);
	if (tables->n_strings)
		qsort(tables->strings, tables->n_strings, sizeof(*tables->strings), by_string_key);
	labels->tables = tables;
	return 0;
}

void jfr_labels_free(struct jfr_labels *labels)
{
	arena_free(&labels->arena);
	intern_free(&labels->uses);
	vec_free(&labels->samples);
	vec_free(&labels->scratch);
}

static const char *find_string(const Push__JfrLabels *tables, int64_t key)
{
	const Push__JfrString *wanted = &(Push__JfrString){ .key = key }, *const *found = NULL;

	if (tables && tables->n_strings)
		found = bsearch(&wanted, tables->strings, tables->n_strings, sizeof(*tables->strings),
				by_string_key);
	return found ? (*found)->value : "";
}

static const Push__JfrContext *find_context(const Push__JfrLabels *tables, int64_t key)
{
	const Push__JfrContextEntry *wanted = &(Push__JfrContextEntry){ .key = key }, *const *found = NULL;

	if (key && tables && tables->n_contexts)
		found = bsearch(&wanted, tables->contexts, tables->n_contexts, sizeof(*tables->contexts),
				by_context_key);
	return found ? (*found)->value : NULL;
}

static int push_label(struct jfr_labels *labels, struct profile *profile, const char *name, const char *value)
{
	if (!*name || !*value)
		return 0;

	int key = profile_add_text(profile, name, strnlen(name, PROFILE_STRING_MAX));
	int text = profile_add_text(profile, value, strnlen(value, PROFILE_STRING_MAX));

	return key < 0 || text < 0 ? -ENOMEM
				   : vec_push(&labels->scratch, (struct profile_label){ key, text });
}

static int add_label_set(struct jfr_labels *labels, const struct use *use, struct profile *profile)
{
	const Push__JfrContext *context = find_context(labels->tables, use->context);
	char span[sizeof("0123456789abcdef")];
	int result = 0;

	labels->scratch.count = 0;
	for (size_t i = 0; context && result == 0 && i < context->n_labels; i++)
		result = push_label(labels, profile, find_string(labels->tables, context->labels[i]->name),
				    find_string(labels->tables, context->labels[i]->value));
	snprintf(span, sizeof(span), "%016" PRIx64, use->span);
	if (result == 0 && use->span)
		result = push_label(labels, profile, "span_id", span);
	if (result == 0 && use->span_name)
		result =
			push_label(labels, profile, "span_name", find_string(labels->tables, use->span_name));
	return result ?: profile_add_labels(profile, labels->scratch.items, labels->scratch.count);
}

static int add_sample(struct jfr_labels *labels, const struct use *use, struct profile *profile)
{
	static const int64_t nothing[PROFILE_TYPES_MAX];
	const struct profile_sample *plain = profile_sample(profile, use->sample);
	int set = add_label_set(labels, use, profile);
	int sample = set <= 0 ? set ?: (int)use->sample
			      : profile_add_sample(profile, plain->locations, plain->depth, set, nothing);

	return sample < 0 ? sample : vec_push(&labels->samples, sample);
}

int jfr_labels_apply(struct jfr_labels *labels, const struct jfr_chunk *chunk, const struct jfr_object *event,
		     struct profile *profile, uint32_t sample)
{
	struct use use = { profile, sample, jfr_number(chunk, event->values[JFR_CONTEXT_ID]),
			   jfr_number(chunk, event->values[JFR_SPAN_ID]),
			   jfr_number(chunk, event->values[JFR_SPAN_NAME]) };

	if (!use.context && !use.span && !use.span_name)
		return sample;

	int id = intern_add(&labels->uses, &use, sizeof(use));

	if (id < 0 || ((size_t)id == labels->samples.count && add_sample(labels, &use, profile) < 0))
		return -ENOMEM;
	return labels->samples.items[id];
}
