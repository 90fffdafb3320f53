#include "witness/formats/samples.h"

#define NOT_COPIED 0

static int copy_type(struct profile *to, const struct profile *from, struct profile_type type,
		     struct profile_type *ret)
{
	int name = profile_add_string(to, profile_string(from, type.name));
	int unit = profile_add_string(to, profile_string(from, type.unit));

	*ret = (struct profile_type){ name, unit };
	return name < 0 || unit < 0 ? -ENOMEM : 0;
}

int samples_new_like(const struct profile *from, size_t first_type, size_t count, struct profile **ret)
{
	auto_profile struct profile *to = NULL;

	if (profile_new(&to) < 0 || copy_type(to, from, from->period_type, &to->period_type) < 0 ||
	    (intern_count(&from->mappings) && profile_copy_mapping(to, from, 0) < 0))
		return -ENOMEM;
	for (; to->type_count < count; to->type_count++)
		if (copy_type(to, from, from->types[first_type + to->type_count],
			      &to->types[to->type_count]) < 0)
			return -ENOMEM;
	to->default_type = MIN(from->default_type - first_type, count - 1);
	to->period = from->period;
	to->time_ns = from->time_ns;
	to->duration_ns = from->duration_ns;
	*ret = take_pointer(to);
	return 0;
}

bool samples_are_alike(const struct profile *a, const struct profile *b)
{
	for (size_t i = 0; i < MIN(a->type_count, b->type_count); i++)
		if (!equals(profile_string(a, a->types[i].name), profile_string(b, b->types[i].name)) ||
		    !equals(profile_string(a, a->types[i].unit), profile_string(b, b->types[i].unit)))
			return false;
	return a->type_count == b->type_count;
}

int samples_copy_label(struct profile *to, const struct profile *from, const struct profile_label *label,
		       struct profile_label *ret)
{
	int key = profile_add_string(to, profile_string(from, label->key));
	int text = profile_add_string(to, profile_string(from, label->text));

	*ret = (struct profile_label){ key, text, label->number };
	return key < 0 || text < 0 ? -ENOMEM : 0;
}

static int copy_labels(void *context, struct profile *to, const struct profile *from, uint32_t id)
{
	size_t count;
	const struct profile_label *labels = profile_labels(from, id, &count);
	auto_free struct profile_label *copies = calloc(count + 1, sizeof(*copies));

	(void)context;
	for (size_t i = 0; copies && i < count; i++)
		if (samples_copy_label(to, from, &labels[i], &copies[i]) < 0)
			return -ENOMEM;
	return copies ? profile_add_labels(to, copies, count) : -ENOMEM;
}

struct copier {
	struct profile *to;
	const struct profile *from;
	const struct copying *how;
	/* By the source's ids: the copy's id plus one, or a negative errno. */
	int *locations, *label_sets;
	vec_of(uint32_t) stack;
};

static void copier_free(struct copier *copier)
{
	free(copier->locations);
	free(copier->label_sets);
	vec_free(&copier->stack);
}

static int remember(int *slot, int id)
{
	*slot = id < 0 ? id : id + 1;
	return *slot;
}

static int copy_sample(struct copier *copier, const struct profile_sample *sample, const int64_t *values)
{
	const struct copying *how = copier->how;
	int *labels = &copier->label_sets[sample->labels];

	if (*labels == NOT_COPIED)
		remember(labels, (how->relabel ?: copy_labels)(how->context, copier->to, copier->from,
							       sample->labels));
	if (*labels < 0)
		return *labels == -ENOENT ? 0 : *labels;
	copier->stack.count = 0;
	for (size_t i = 0; i < sample->depth; i++) {
		int *location = &copier->locations[sample->locations[i]];

		if (*location == NOT_COPIED)
			remember(location,
				 profile_copy_location(copier->to, copier->from, sample->locations[i]));
		if (*location < 0 || vec_push(&copier->stack, *location - 1) < 0)
			return -ENOMEM;
	}
	return profile_add_sample(copier->to, copier->stack.items, sample->depth, *labels - 1, values);
}

int samples_copy(struct profile *to, const struct profile *from, const struct copying *how)
{
	auto_release(copier_free) struct copier copier = {
		to, from, how, calloc(intern_count(&from->locations) + 1, sizeof(int)),
		calloc(intern_count(&from->label_sets), sizeof(int))
	};
	int result = copier.locations && copier.label_sets ? 0 : -ENOMEM;
	size_t end = how->end_sample ?: profile_sample_count(from);

	for (size_t id = how->first_sample; result >= 0 && id < end; id++) {
		int64_t values[PROFILE_TYPES_MAX];
		bool has_any = false;

		for (size_t i = 0; i < to->type_count; i++) {
			values[i] = profile_values(from, id)[how->first_type + i] * (how->subtracts ? -1 : 1);
			has_any |= values[i] != 0;
		}
		if (has_any)
			result = copy_sample(&copier, profile_sample(from, id), values);
	}
	return MIN(result, 0);
}
