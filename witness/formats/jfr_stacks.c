#include "witness/formats/jfr_stacks.h"

#include <stdio.h>

/* async-profiler gives native code its library for a class. */
static bool is_library(const char *class_name)
{
	return ends_with(class_name, ".so") || strstr(class_name, ".so.") ||
	       ends_with(class_name, ".dylib") || (class_name[0] == '[' && ends_with(class_name, "]"));
}

static int convert_method(struct jfr_stacks *stacks, struct jfr_chunk *chunk, struct jfr_value value,
			  struct profile *profile)
{
	char name[PROFILE_STRING_MAX + 1];
	struct jfr_object method;

	jfr_object(chunk, value, &method);

	const char *class_name = jfr_text(chunk, method.values[JFR_TYPE], &stacks->class_name);
	const char *method_name = jfr_text(chunk, method.values[JFR_NAME], &stacks->method_name);
	bool native = is_library(class_name), qualified = *class_name && !native;

	snprintf(name, sizeof(name), "%s%s%s", qualified ? class_name : "", qualified ? "." : "",
		 *method_name ? method_name : FRAME_UNKNOWN);

	int mapping = native ? profile_add_mapping(profile, class_name, "") : 0;
	int text = profile_add_string(profile, name);
	int function =
		text < 0 ? text : profile_add_function(profile, &(struct profile_function){ .name = text });

	if (mapping < 0 || function < 0)
		return -ENOMEM;
	return vec_push(&stacks->methods,
			(struct jfr_method){ native ? (uint32_t)mapping : PROFILE_NO_MAPPING, function });
}

static int convert_frame(struct jfr_stacks *stacks, struct jfr_chunk *chunk, const struct jfr_object *frame,
			 struct profile *profile)
{
	const uint8_t *place = jfr_locate(chunk, frame->values[JFR_METHOD]);
	int id = intern_add(&stacks->method_places, &place, sizeof(place));
	int32_t number = jfr_number(chunk, frame->values[JFR_LINE_NUMBER]);

	if (id < 0 || ((size_t)id == stacks->methods.count &&
		       convert_method(stacks, chunk, frame->values[JFR_METHOD], profile) < 0))
		return -ENOMEM;

	struct jfr_method method = stacks->methods.items[id];

	return profile_add_location(profile, method.mapping, 0,
				    &(struct profile_line){ method.function, MAX(number, 0) }, 1);
}

static int push_location(struct jfr_stacks *stacks, int location)
{
	return location < 0 ? location : vec_push(&stacks->locations, location);
}

static int convert_stack(struct jfr_stacks *stacks, struct jfr_chunk *chunk, struct jfr_value value,
			 struct profile *profile)
{
	static const int64_t nothing[PROFILE_TYPES_MAX];
	struct jfr_object trace, frame;
	struct reader frames;

	stacks->locations.count = 0;
	jfr_object(chunk, value, &trace);
	for (uint64_t left = jfr_array(chunk, trace.values[JFR_FRAMES], &frames); left && !chunk->fault;
	     left--) {
		jfr_read_object(chunk, &frames, trace.values[JFR_FRAMES].field->type, &frame);
		if (push_location(stacks, convert_frame(stacks, chunk, &frame, profile)) < 0)
			return -ENOMEM;
	}
	if (jfr_number(chunk, trace.values[JFR_TRUNCATED]) &&
	    push_location(stacks, profile_add_named_location(profile, PROFILE_NO_MAPPING, FRAME_TRUNCATED,
							     strlen(FRAME_TRUNCATED))) < 0)
		return -ENOMEM;

	int sample = profile_add_sample(profile, stacks->locations.items, stacks->locations.count,
					PROFILE_NO_LABELS, nothing);

	return sample < 0 ? sample : vec_push(&stacks->samples, sample);
}

int jfr_stacks_find_sample(struct jfr_stacks *stacks, struct jfr_chunk *chunk, struct jfr_value trace,
			   struct profile *profile)
{
	const uint8_t *place = jfr_locate(chunk, trace);
	int id = intern_add(&stacks->stack_places, &place, sizeof(place));

	if (id < 0 ||
	    ((size_t)id == stacks->samples.count && convert_stack(stacks, chunk, trace, profile) < 0))
		return -ENOMEM;
	return stacks->samples.items[id];
}

void jfr_stacks_free(struct jfr_stacks *stacks)
{
	intern_free(&stacks->method_places);
	intern_free(&stacks->stack_places);
	vec_free(&stacks->methods);
	vec_free(&stacks->samples);
	vec_free(&stacks->locations);
	vec_free(&stacks->class_name);
	vec_free(&stacks->method_name);
}
