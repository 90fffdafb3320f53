#include "witness/formats/capture.h"

#include "common/axis.h"
#include "common/pprof.h"

static bool is_axis_state(const char *text)
{
	for (size_t i = 0; text && i < AXIS_STATE_COUNT; i++)
		if (equals(text, axis_state_names[i]))
			return true;
	return false;
}

static int check_meta(json_t *meta, struct error *error)
{
	json_int_t format = json_integer_value(json_object_get(meta, "format"));
	json_t *axes = json_object_get(meta, "axes"), *axis;
	const char *name;

	if (format < 1)
		return error_set(error, -EBADMSG, "capture.json has no \"format\" number");
	if (format > CAPTURE_FORMAT)
		return error_set(
			error, -EPROTONOSUPPORT,
			"the capture has format %lld, and this witness reads format %d: upgrade witness",
			format, CAPTURE_FORMAT);
	if (!json_is_object(axes))
		return error_set(error, -EBADMSG, "capture.json has no \"axes\" object");
	json_object_foreach(axes, name, axis)
		if (!is_axis_state(json_string_value(json_object_get(axis, "state"))))
			return error_set(
				error, -EBADMSG,
				"capture.json: the \"state\" of axis '%s' is not complete, partial or unavailable",
				name);
	return 0;
}

int capture_new(const char *source, json_t *meta, struct capture **ret, struct error *error)
{
	int result = check_meta(meta, error);

	if (result < 0)
		return result;

	auto_capture struct capture *capture = calloc(1, sizeof(*capture));

	if (!capture || !(capture->source = strdup(source)))
		return error_set(error, -ENOMEM, "out of memory");
	capture->meta = json_incref(meta);
	*ret = take_pointer(capture);
	return 0;
}

void capture_free(struct capture *capture)
{
	if (!capture)
		return;
	vec_for_each(axis, &capture->axes) {
		free(axis->name);
		profile_free(axis->profile);
		vec_free(&axis->pprof);
	}
	vec_free(&capture->axes);
	json_decref(capture->meta);
	free(capture->source);
	free(capture);
}

int capture_add_profile(struct capture *capture, const char *axis, struct profile *profile)
{
	struct capture_axis added = { strdup(axis), profile };

	if (added.name && vec_push(&capture->axes, added) == 0)
		return 0;
	free(added.name);
	profile_free(profile);
	return -ENOMEM;
}

int capture_add_pprof(struct capture *capture, const char *axis, const void *bytes, size_t size,
		      struct error *error)
{
	struct profile *profile;
	int result = pprof_decode(bytes, size, &profile, error);

	if (result < 0)
		return result;
	if (capture_add_profile(capture, axis, profile) < 0 ||
	    buffer_append(&capture->axes.items[capture->axes.count - 1].pprof, bytes, size) < 0)
		return error_set(error, -ENOMEM, "out of memory");
	return 0;
}

const struct capture_axis *capture_find_axis(const struct capture *capture, const char *name)
{
	vec_for_each(axis, &capture->axes)
		if (equals(axis->name, name))
			return axis;
	return NULL;
}
