#include "witness/formats/wall.h"

#include "common/axis.h"
#include "witness/formats/report.h"

#define WALL_UNIT "nanoseconds"

static int find_part(const struct capture *capture, enum axis axis, const struct profile **ret,
		     struct error *error)
{
	struct report_choice choice;
	int result = report_choose(capture, axis_names[axis], NULL, &choice, error);

	if (result < 0)
		return error_set(error, result, "%s; the wall view needs both cpu and offcpu", error->text);

	const struct profile *profile = choice.axis->profile;

	if (!equals(profile_string(profile, profile->types[choice.type].unit), WALL_UNIT))
		return error_set(error, -ENOENT,
				 "%s: axis '%s' is not in " WALL_UNIT ", as the wall view needs",
				 capture->source, axis_names[axis]);
	*ret = profile;
	return 0;
}

static int add_samples(struct profile *wall, const struct profile *part, const uint32_t *copies)
{
	int result = 0;

	for (size_t id = 0; result >= 0 && id < profile_sample_count(part); id++) {
		const struct profile_sample *sample = profile_sample(part, id);
		auto_free uint32_t *stack = calloc(sample->depth + 1, sizeof(*stack));

		if (!stack)
			return -ENOMEM;
		for (size_t i = 0; i < sample->depth; i++)
			stack[i] = copies[sample->locations[i]];
		result = profile_add_sample(wall, stack, sample->depth, PROFILE_NO_LABELS,
					    &profile_values(part, id)[part->default_type]);
	}
	return MIN(result, 0);
}

static int add_part(struct profile *wall, const struct profile *part)
{
	size_t count = intern_count(&part->locations);
	auto_free uint32_t *copies = calloc(count + 1, sizeof(*copies));

	if (!copies)
		return -ENOMEM;
	for (size_t id = 0; id < count; id++) {
		int copy = profile_copy_location(wall, part, id);

		if (copy < 0)
			return copy;
		copies[id] = copy;
	}
	return add_samples(wall, part, copies);
}

int wall_add(struct capture *capture, struct error *error)
{
	auto_profile struct profile *wall = NULL;
	const struct profile *running, *waiting;

	if (json_object_get(json_object_get(capture->meta, "axes"), WALL_AXIS))
		return 0;
	if (find_part(capture, AXIS_CPU, &running, error) < 0 ||
	    find_part(capture, AXIS_OFFCPU, &waiting, error) < 0)
		return -ENOENT;
	if (profile_new(&wall) < 0 || profile_add_type(wall, WALL_AXIS, WALL_UNIT) < 0)
		return profile_explain(-ENOMEM, error);

	int result = add_part(wall, running) ?: add_part(wall, waiting);

	result = result ?: capture_add_profile(capture, WALL_AXIS, take_pointer(wall));
	return result < 0 ? profile_explain(result, error) : 0;
}
