/* The captures of a comparison as one list: bases, then heads. */
#pragma once

#include "witness/diff/diff.h"
#include "witness/diff/fields.h"
#include "witness/diff/table.h"

static inline size_t capture_count(const struct diff_input *input)
{
	return input->base_count + input->head_count;
}

static inline const struct capture *capture_at(const struct diff_input *input, size_t i)
{
	return i < input->base_count ? input->base[i] : input->head[i - input->base_count];
}

static inline enum side side_at(const struct diff_input *input, size_t i)
{
	return i < input->base_count ? BASE : HEAD;
}

static inline const json_t *axis_meta(const struct capture *capture, const char *axis)
{
	return json_object_get(json_object_get(capture->meta, "axes"), axis);
}

/* NULL unless the axis was measured in full. */
static inline const struct profile *complete_profile(const struct capture *capture, const char *name)
{
	const struct capture_axis *axis = capture_find_axis(capture, name);

	return axis && equals(text_at(axis_meta(capture, name), "state"), "complete") ? axis->profile : NULL;
}

static inline double duration_of(const struct capture *capture)
{
	return number_at(capture->meta, "duration_sec");
}

static inline double gauge_of(const struct capture *capture, const char *name)
{
	return number_at(json_object_get(capture->meta, "gauges"), name);
}
