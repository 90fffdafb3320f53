#include "witness/formats/named_stacks.h"

#include <stdio.h>

#include "witness/formats/batches.h"

/* The name ids of every location of one profile, outermost first. */
struct frames {
	vec_of(uint32_t) by_function;
	vec_of(uint32_t) names;
	vec_of(uint32_t) starts; /* by location, and one more for the end */
	struct buffer row;
};

static void frames_free(struct frames *frames)
{
	vec_free(&frames->by_function);
	vec_free(&frames->names);
	vec_free(&frames->starts);
	vec_free(&frames->row);
}

static int add_name(struct named_stacks *stacks, const char *name)
{
	char renamed[PROFILE_STRING_MAX + 1];

	if (!*name)
		name = FRAME_UNKNOWN;
	if (!stacks->rename)
		return intern_add(&stacks->names, name, strlen(name));
	return intern_add(&stacks->names, renamed, stacks->rename(renamed, sizeof(renamed), name));
}

const char *named_stacks_name_of_file(const char *path, char scratch[PROFILE_STRING_MAX + 1])
{
	const char *file = basename(path);

	if (!*file || *file == '[')
		return file;
	snprintf(scratch, PROFILE_STRING_MAX + 1, "[%.*s]", PROFILE_STRING_MAX - 2, file);
	return scratch;
}

static int add_mapping_name(struct named_stacks *stacks, const struct profile *profile, uint32_t mapping)
{
	const char *path = mapping == PROFILE_NO_MAPPING
				   ? ""
				   : profile_string(profile, profile_mapping(profile, mapping)->file);
	char scratch[PROFILE_STRING_MAX + 1];

	return add_name(stacks, named_stacks_name_of_file(path, scratch));
}

static int name_location(struct named_stacks *stacks, const struct profile *profile,
			 const struct profile_location *location, struct frames *frames)
{
	if (location->line_count == 0) {
		int name = add_mapping_name(stacks, profile, location->mapping);

		return name < 0 ? name : vec_push(&frames->names, name);
	}
	for (size_t i = location->line_count; i-- > 0;)
		if (vec_push(&frames->names, frames->by_function.items[location->lines[i].function]) < 0)
			return -ENOMEM;
	return 0;
}

static int name_frames(struct named_stacks *stacks, const struct profile *profile, struct frames *frames)
{
	for (size_t id = 0; id < intern_count(&profile->functions); id++) {
		int name = add_name(stacks, profile_string(profile, profile_function(profile, id)->name));

		if (name < 0 || vec_push(&frames->by_function, name) < 0)
			return -ENOMEM;
	}
	for (size_t id = 0; id < intern_count(&profile->locations); id++)
		if (vec_push(&frames->starts, frames->names.count) < 0 ||
		    name_location(stacks, profile, profile_location(profile, id), frames) < 0)
			return -ENOMEM;
	return vec_push(&frames->starts, frames->names.count);
}

static int add_row(struct named_stacks *stacks, struct frames *frames, const struct profile_sample *sample)
{
	const uint32_t *starts = frames->starts.items;
	size_t depth = 0, known = intern_count(&stacks->rows);

	for (size_t i = 0; i < sample->depth; i++)
		depth += starts[sample->locations[i] + 1] - starts[sample->locations[i]];
	if (vec_reserve(&frames->row, (depth + 1) * sizeof(uint32_t)) < 0 ||
	    vec_reserve(&stacks->values, stacks->columns) < 0)
		return -ENOMEM;

	uint32_t *out = (uint32_t *)frames->row.items;

	for (size_t i = sample->depth; i-- > 0;)
		for (size_t at = starts[sample->locations[i]], end = starts[sample->locations[i] + 1];
		     at < end; at++)
			*out++ = frames->names.items[at];

	int row = intern_add(&stacks->rows, frames->row.items, depth * sizeof(uint32_t));

	if ((size_t)row == known)
		for (size_t i = 0; i < stacks->columns; i++)
			stacks->values.items[stacks->values.count++] = 0;
	return row;
}

static int add_sample(struct named_stacks *stacks, struct frames *frames, const struct profile *profile,
		      size_t id, const int *column_of_type)
{
	const int64_t *values = profile_values(profile, id);
	int batch = stacks->by_batch ? batches_index(profile, profile_sample(profile, id)->labels) : 0;
	int row = -1;

	for (size_t type = 0; type < profile->type_count; type++) {
		if (column_of_type[type] == COLUMN_UNUSED || values[type] == 0)
			continue;
		if (row < 0)
			row = add_row(stacks, frames, profile_sample(profile, id));
		if (row < 0)
			return row;

		int64_t *sum = &stacks->values.items[row * stacks->columns + column_of_type[type] + batch];

		if (__builtin_add_overflow(*sum, values[type], sum))
			return -EOVERFLOW;
	}
	return 0;
}

int named_stacks_add(struct named_stacks *stacks, const struct profile *profile, const int *column_of_type)
{
	auto_release(frames_free) struct frames frames = {};
	int result = intern_reserve(&stacks->rows, profile_sample_count(profile)) ?:
 intern_reserve(&stacks->names, intern_count(&profile->functions)) ?: name_frames(stacks, profile, &frames);

	for (size_t id = 0; result == 0 && id < profile_sample_count(profile); id++)
		result = add_sample(stacks, &frames, profile, id, column_of_type);
	return result;
}

void named_stacks_free(struct named_stacks *stacks)
{
	intern_free(&stacks->names);
	intern_free(&stacks->rows);
	vec_free(&stacks->values);
}
