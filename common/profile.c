#include "common/profile.h"

#include "common/text.h"

int profile_new(struct profile **ret)
{
	auto_profile struct profile *profile = calloc(1, sizeof(*profile));

	if (!profile || profile_add_string(profile, "") < 0 || profile_add_labels(profile, NULL, 0) < 0)
		return -ENOMEM;
	*ret = take_pointer(profile);
	return 0;
}

void profile_free(struct profile *profile)
{
	if (!profile)
		return;
	intern_free(&profile->strings);
	intern_free(&profile->mappings);
	intern_free(&profile->functions);
	intern_free(&profile->locations);
	intern_free(&profile->label_sets);
	intern_free(&profile->samples);
	vec_free(&profile->values);
	vec_free(&profile->scratch);
	free(profile);
}

int profile_add_text(struct profile *profile, const char *text, size_t length)
{
	char clean[PROFILE_STRING_MAX + 1];

	return intern_add(&profile->strings, clean, text_clean(clean, sizeof(clean), text, length));
}

int profile_add_string(struct profile *profile, const char *text)
{
	return profile_add_text(profile, text, strlen(text));
}

int profile_add_type(struct profile *profile, const char *name, const char *unit)
{
	int name_id = profile_add_string(profile, name), unit_id = profile_add_string(profile, unit);

	if (name_id < 0 || unit_id < 0)
		return -ENOMEM;
	if (profile->type_count == PROFILE_TYPES_MAX)
		return -E2BIG;
	profile->default_type = profile->type_count++;
	profile->types[profile->default_type] = (struct profile_type){ name_id, unit_id };
	return profile->default_type;
}

int profile_add_mapping(struct profile *profile, const char *file, const char *build_id)
{
	int file_id = profile_add_string(profile, file), build = profile_add_string(profile, build_id);
	struct profile_mapping mapping = { file_id, build };

	return file_id < 0 || build < 0 ? -ENOMEM : intern_add(&profile->mappings, &mapping, sizeof(mapping));
}

int profile_add_function(struct profile *profile, const struct profile_function *function)
{
	return intern_add(&profile->functions, function, sizeof(*function));
}

/* Interns a struct that ends in an array. */
static int add_joined(struct profile *profile, struct intern *table, const void *head, size_t head_size,
		      const void *tail, size_t tail_size)
{
	struct buffer *key = &profile->scratch;

	key->count = 0;
	if (buffer_append(key, head, head_size) < 0 || buffer_append(key, tail, tail_size) < 0)
		return -ENOMEM;
	return intern_add(table, key->items, key->count);
}

int profile_add_location(struct profile *profile, uint32_t mapping, uint64_t file_offset,
			 const struct profile_line *lines, size_t line_count)
{
	struct profile_location head = { file_offset, mapping, line_count };

	return add_joined(profile, &profile->locations, &head, sizeof(head), lines,
			  line_count * sizeof(*lines));
}

int profile_add_named_location(struct profile *profile, uint32_t mapping, const char *name, size_t length)
{
	int text = profile_add_text(profile, name, length);
	int function =
		text < 0 ? text : profile_add_function(profile, &(struct profile_function){ .name = text });

	if (function < 0)
		return function;
	return profile_add_location(profile, mapping, 0, &(struct profile_line){ .function = function }, 1);
}

int profile_copy_mapping(struct profile *profile, const struct profile *from, uint32_t id)
{
	const struct profile_mapping *mapping = profile_mapping(from, id);

	return profile_add_mapping(profile, profile_string(from, mapping->file),
				   profile_string(from, mapping->build_id));
}

static int copy_function(struct profile *profile, const struct profile *from, uint32_t id)
{
	const struct profile_function *function = profile_function(from, id);
	int name = profile_add_string(profile, profile_string(from, function->name));
	int system_name = profile_add_string(profile, profile_string(from, function->system_name));
	int file = profile_add_string(profile, profile_string(from, function->file));

	if (name < 0 || system_name < 0 || file < 0)
		return -ENOMEM;
	return profile_add_function(
		profile, &(struct profile_function){ name, system_name, file, function->start_line });
}

int profile_copy_location(struct profile *profile, const struct profile *from, uint32_t id)
{
	const struct profile_location *location = profile_location(from, id);
	bool has_mapping = location->mapping != PROFILE_NO_MAPPING;
	int mapping = has_mapping ? profile_copy_mapping(profile, from, location->mapping) : 0;
	auto_vec vec_of(struct profile_line) lines = {};

	for (size_t i = 0; mapping >= 0 && i < location->line_count; i++) {
		int function = copy_function(profile, from, location->lines[i].function);

		if (function < 0 ||
		    vec_push(&lines, (struct profile_line){ function, location->lines[i].line }) < 0)
			return -ENOMEM;
	}
	return mapping < 0
		       ? mapping
		       : profile_add_location(profile, has_mapping ? (uint32_t)mapping : PROFILE_NO_MAPPING,
					      location->file_offset, lines.items, lines.count);
}

int profile_add_labels(struct profile *profile, const struct profile_label *labels, size_t count)
{
	return intern_add(&profile->label_sets, labels, count * sizeof(*labels));
}

int profile_add_values(struct profile *profile, size_t sample, const int64_t *values)
{
	for (size_t i = 0; i < profile->type_count; i++) {
		if (values[i] == INT64_MIN || llabs(values[i]) > INT64_MAX - profile->magnitudes[i])
			return -EOVERFLOW;
		profile->magnitudes[i] += llabs(values[i]);
		profile->values.items[sample * profile->type_count + i] += values[i];
	}
	return 0;
}

int profile_add_sample(struct profile *profile, const uint32_t *locations, size_t depth, uint32_t labels,
		       const int64_t *values)
{
	struct profile_sample head = { labels, depth };
	size_t known = profile_sample_count(profile), types = profile->type_count;

	if (vec_reserve(&profile->values, types) < 0)
		return -ENOMEM;

	int id = add_joined(profile, &profile->samples, &head, sizeof(head), locations,
			    depth * sizeof(*locations));

	if (id < 0)
		return id;
	if ((size_t)id == known) {
		memset(profile->values.items + profile->values.count, 0, types * sizeof(int64_t));
		profile->values.count += types;
	}
	return profile_add_values(profile, id, values) ?: id;
}

int profile_explain(int code, struct error *error)
{
	if (code == -EOVERFLOW)
		return error_set(error, code, "the values add up to more than 63 bits can hold");
	if (code == -E2BIG)
		return error_set(error, code, "more than the limit of %d sample types", PROFILE_TYPES_MAX);
	return error_set(error, code, "out of memory");
}

int profile_find_type(const struct profile *profile, const char *name)
{
	for (size_t i = 0; i < profile->type_count; i++)
		if (equals(profile_string(profile, profile->types[i].name), name))
			return i;
	return -ENOENT;
}
