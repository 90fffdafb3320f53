#include "witness/formats/import.h"

#include <ctype.h>

#include "common/axis.h"
#include "common/gzip.h"
#include "common/pprof.h"
#include "witness/formats/folded.h"
#include "witness/formats/jfr.h"
#include "witness/formats/prune.h"
#include "witness/formats/split.h"

/* pprof has a field number or a length below 32 within so many bytes, whichever field comes first. */
#define SNIFFED_SIZE 32

/* Adds the profile's types to the capture, each under the axis where it belongs. */
static int add_axes(struct capture *capture, struct profile *whole, struct error *error)
{
	struct split_axis axes[PROFILE_TYPES_MAX];
	auto_profile struct profile *profile = whole;
	size_t count = split_by_axis(profile, axes);

	for (size_t i = 0; i < count; i++) {
		struct profile *part = count == 1 ? take_pointer(profile) : NULL;

		if ((!part && split_copy(profile, &axes[i], &part) < 0) ||
		    capture_add_profile(capture, axes[i].name, part) < 0)
			return profile_explain(-ENOMEM, error);
	}
	return 0;
}

static int import_folded(const void *bytes, size_t size, struct capture *capture, struct error *error)
{
	struct profile *profile;

	return folded_decode(bytes, size, &profile, error) ?: add_axes(capture, profile, error);
}

static int import_pprof(const void *bytes, size_t size, struct capture *capture, struct error *error)
{
	auto_profile struct profile *profile = NULL;
	int result = pprof_decode(bytes, size, &profile, error) ?: prune_profile(profile, error);

	/* The samples are sound without the pattern, which only tidies them. */
	if (result == -EINVAL)
		json_object_set_new(capture->meta, "notes", json_pack("[s]", error->text));
	else if (result < 0)
		return result;
	return add_axes(capture, take_pointer(profile), error);
}

static bool starts_like_binary(const uint8_t *bytes, size_t size)
{
	for (size_t i = 0; i < MIN(size, SNIFFED_SIZE); i++)
		if (bytes[i] < ' ' && !isspace(bytes[i]) && bytes[i] != '\x1b')
			return !folded_is_utf16(bytes, size);
	return false;
}

static int decode(const void *bytes, size_t size, struct capture *capture, const char **ret_format,
		  struct error *error)
{
	bool binary = starts_like_binary(bytes, size);

	if (jfr_has_magic(bytes, size)) {
		*ret_format = "JFR";
		return jfr_decode(bytes, size, capture, error);
	}
	/* A name may hold a control character too, but only pprof, with its empty string, always has a NUL.
	 */
	if (!binary || !memchr(bytes, '\0', size)) {
		int result = import_folded(bytes, size, capture, error);

		*ret_format = "folded";
		if (result == 0 || !binary)
			return result;
	}
	*ret_format = "pprof";
	return import_pprof(bytes, size, capture, error);
}

static int describe(struct capture *capture, const char *format)
{
	double duration_sec = (double)capture->axes.items[0].profile->duration_ns / NS_PER_SEC;
	json_t *meta = capture->meta;

	vec_for_each(axis, &capture->axes)
		if (json_object_set_new(json_object_get(meta, "axes"), axis->name,
					json_pack("{ss}", "state", axis_state_names[AXIS_COMPLETE])) < 0)
			return -ENOMEM;
	if (duration_sec > 0 && json_object_set_new(meta, "duration_sec", json_real(duration_sec)) < 0)
		return -ENOMEM;
	return json_object_set_new(meta, "imported_from", json_string(format)) < 0 ? -ENOMEM : 0;
}

static int start_capture(const char *source, struct capture **ret, struct error *error)
{
	auto_json json_t *meta = json_pack("{si s{}}", "format", CAPTURE_FORMAT, "axes");

	return capture_new(source, meta, ret, error);
}

int import_profile(const char *source, struct profile *profile, struct capture **ret, struct error *error)
{
	auto_profile struct profile *owned = profile;
	auto_capture struct capture *capture = NULL;
	int result = start_capture(source, &capture, error) ?: add_axes(capture, take_pointer(owned), error);

	if (result == 0 && describe(capture, "pprof") < 0)
		return profile_explain(-ENOMEM, error);
	if (result == 0)
		*ret = take_pointer(capture);
	return result;
}

static int import_plain(const char *source, const void *bytes, size_t size, struct capture **ret,
			struct error *error)
{
	auto_capture struct capture *capture = NULL;
	const char *format = NULL;

	if (size == 0)
		return error_set(error, -ENODATA, "the file is empty");

	int result = start_capture(source, &capture, error) ?: decode(bytes, size, capture, &format, error);

	if (result < 0)
		return result;
	if (describe(capture, format) < 0)
		return profile_explain(-ENOMEM, error);
	*ret = take_pointer(capture);
	return 0;
}

int import_bytes(const char *source, const void *bytes, size_t size, struct capture **ret,
		 struct error *error)
{
	auto_buffer struct buffer plain = {};

	if (!gzip_has_magic(bytes, size))
		return import_plain(source, bytes, size, ret, error);
	return gzip_decompress(bytes, size, IMPORT_SIZE_MAX, &plain, error)
		       ?: import_plain(source, plain.items, plain.count, ret, error);
}
