#include "witness/formats/import.h"

#include "common/axis.h"
#include "common/gzip.h"
#include "common/pprof.h"
#include "witness/formats/folded.h"
#include "witness/formats/split.h"

/* pprof has a field number or a length below 32 within so many bytes, whichever field comes first. */
#define SNIFFED_SIZE 32

/* Adds the profile's types to the capture, each under the axis where it belongs. */
static int add_axes(struct capture *capture, struct profile **profile, struct error *error)
{
	struct split_axis axes[PROFILE_TYPES_MAX];
	size_t count = split_by_axis(*profile, axes);
	json_t *meta = capture->meta, *states = json_object_get(meta, "axes");

	if ((*profile)->duration_ns)
		json_object_set_new(meta, "duration_sec",
				    json_real((double)(*profile)->duration_ns / NS_PER_SEC));
	for (size_t i = 0; i < count; i++) {
		struct profile *part = count == 1 ? take_pointer(*profile) : NULL;

		if ((!part && split_copy(*profile, &axes[i], &part) < 0) ||
		    capture_add_profile(capture, axes[i].name, part) < 0 ||
		    json_object_set_new(states, axes[i].name,
					json_pack("{ss}", "state", axis_state_names[AXIS_COMPLETE])) < 0)
			return profile_explain(-ENOMEM, error);
	}
	return 0;
}

static bool starts_like_binary(const uint8_t *bytes, size_t size)
{
	for (size_t i = 0; i < MIN(size, SNIFFED_SIZE); i++)
		if (bytes[i] < ' ' && !memchr("\t\n\r\x1b", bytes[i], 4))
			return !folded_is_utf16(bytes, size);
	return false;
}

static int decode(const void *bytes, size_t size, struct profile **ret, const char **ret_format,
		  struct error *error)
{
	bool binary = starts_like_binary(bytes, size);

	/* A name may hold a control character too, but only pprof, with its empty string, always has a NUL.
	 */
	if (!binary || !memchr(bytes, '\0', size)) {
		int result = folded_decode(bytes, size, ret, error);

		*ret_format = "folded";
		if (result == 0 || !binary)
			return result;
	}
	*ret_format = "pprof";
	return pprof_decode(bytes, size, ret, error);
}

static int import_plain(const char *source, const void *bytes, size_t size, struct capture **ret,
			struct error *error)
{
	auto_capture struct capture *capture = NULL;
	auto_profile struct profile *profile = NULL;
	const char *format;

	if (size == 0)
		return error_set(error, -ENODATA, "the file is empty");

	int result = decode(bytes, size, &profile, &format, error);

	if (result < 0)
		return result;

	auto_json json_t *meta =
		json_pack("{si ss s{}}", "format", CAPTURE_FORMAT, "imported_from", format, "axes");

	result = capture_new(source, meta, &capture, error) ?: add_axes(capture, &profile, error);
	if (result < 0)
		return result;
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
