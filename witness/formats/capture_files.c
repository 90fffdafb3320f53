/* Captures on disk: a folder of ours, or one file of another tool's. */
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>

#include "common/axis.h"
#include "common/pprof.h"
#include "common/text.h"
#include "witness/formats/directory.h"
#include "witness/formats/import.h"
#include "witness/formats/staged_file.h"

#define META_NAME "capture.json"
#define META_SIZE_MAX MIB
#define AXIS_NAME_MAX 64
#define AXIS_NAME_LETTERS "abcdefghijklmnopqrstuvwxyz0123456789_-"

static int read_whole(int fd, size_t limit, struct buffer *out, struct error *error)
{
	if (fd < 0)
		return error_set(error, -errno, "%m");

	int result = buffer_read_fd(out, fd, limit);

	if (result == -EFBIG)
		return error_set(error, result, "larger than the limit of %zu MiB", limit / MIB);
	return result < 0 ? error_set(error, result, "%s", strerror(-result)) : 0;
}

static int read_member(int dir_fd, const char *name, size_t limit, struct buffer *out, struct error *error)
{
	/* Without O_NONBLOCK, a FIFO in the folder would hang the open. */
	auto_close int fd = openat(dir_fd, name, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);

	return read_whole(fd, limit, out, error);
}

static int name_axis_file(const char *axis, char name[NAME_MAX], struct error *error)
{
	if (!*axis || strlen(axis) > AXIS_NAME_MAX || axis[strspn(axis, AXIS_NAME_LETTERS)])
		return error_set(error, -EBADMSG, "'%s' cannot be the name of an axis", axis);
	snprintf(name, NAME_MAX, "%s.pb.gz", axis);
	return 0;
}

static int load_meta(int dir_fd, json_t **ret, struct error *error)
{
	auto_buffer struct buffer text = {};
	json_error_t fault;
	int result = read_member(dir_fd, META_NAME, META_SIZE_MAX, &text, error);

	if (result == -ENOENT)
		return error_set(error, result, "not a capture folder: it has no " META_NAME);
	if (result < 0)
		return error_set(error, result, META_NAME ": %s", error->text);

	const char *json = (const char *)text.items;
	size_t mark = starts_with(json, UTF8_MARK) ? strlen(UTF8_MARK) : 0;

	*ret = json_loadb(json + mark, text.count - mark, JSON_REJECT_DUPLICATES, &fault);
	return *ret ? 0 : error_set(error, -EBADMSG, META_NAME ": line %d: %s", fault.line, fault.text);
}

static int load_axis(struct capture *capture, int dir_fd, const char *axis, struct error *error)
{
	auto_buffer struct buffer bytes = {};
	struct profile *profile;
	char name[NAME_MAX];
	int result = name_axis_file(axis, name, error);

	if (result < 0)
		return result;
	result = read_member(dir_fd, name, PPROF_SIZE_MAX, &bytes, error)
			 ?: pprof_decode(bytes.items, bytes.count, &profile, error);
	if (result < 0)
		return error_set(error, result, "%s: %s", name, error->text);
	return capture_add_profile(capture, axis, profile) < 0 ? profile_explain(-ENOMEM, error) : 0;
}

static int load_folder(const char *path, int dir_fd, struct capture **ret, struct error *error)
{
	auto_capture struct capture *capture = NULL;
	auto_json json_t *meta = NULL;
	int result = load_meta(dir_fd, &meta, error) ?: capture_new(path, meta, &capture, error);
	const char *name;
	json_t *axis;

	if (result < 0)
		return result;
	json_object_foreach(json_object_get(meta, "axes"), name, axis) {
		if (equals(json_string_value(json_object_get(axis, "state")),
			   axis_state_names[AXIS_UNAVAILABLE]))
			continue;
		result = load_axis(capture, dir_fd, name, error);
		if (result < 0)
			return result;
	}
	*ret = take_pointer(capture);
	return 0;
}

int capture_load(const char *path, struct capture **ret, struct error *error)
{
	auto_close int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
	auto_buffer struct buffer bytes = {};
	struct stat st;
	int result;

	if (fd >= 0 && fstat(fd, &st) == 0 && S_ISDIR(st.st_mode))
		result = load_folder(path, fd, ret, error);
	else
		result = read_whole(fd, IMPORT_SIZE_MAX, &bytes, error)
				 ?: import_bytes(path, bytes.items, bytes.count, ret, error);
	return result < 0 ? error_set(error, result, "%s: %s", path, error->text) : 0;
}

static int stage_member(struct staged_file *file, const char *folder, const char *name, const void *bytes,
			size_t size, struct error *error)
{
	auto_free char *path = NULL;

	if (asprintf(&path, "%s/%s", folder, name) < 0)
		return error_set(error, -ENOMEM, "out of memory");
	return staged_file_write(file, path, bytes, size, error);
}

static int stage_axis(struct staged_file *file, const char *folder, const struct capture_axis *axis,
		      struct error *error)
{
	auto_buffer struct buffer encoded = {};
	const struct buffer *pprof = axis->pprof.count ? &axis->pprof : &encoded;
	char name[NAME_MAX];

	if (pprof == &encoded && pprof_encode(axis->profile, &encoded) < 0)
		return error_set(error, -ENOMEM, "out of memory");
	return name_axis_file(axis->name, name, error)
		       ?: stage_member(file, folder, name, pprof->items, pprof->count, error);
}

static int stage_meta(struct staged_file *file, const char *folder, const json_t *meta, struct error *error)
{
	auto_free char *text = json_dumps(meta, JSON_INDENT(2) | JSON_REAL_PRECISION(10));

	if (!text)
		return error_set(error, -ENOMEM, "out of memory");

	size_t length = strlen(text);

	text[length] = '\n';
	return stage_member(file, folder, META_NAME, text, length + 1, error);
}

int capture_save(const struct capture *capture, const char *path, struct error *error)
{
	size_t axis_count = capture->axes.count;
	auto_free struct staged_file *files = calloc(axis_count + 1, sizeof(*files));

	if (!files)
		return error_set(error, -ENOMEM, "out of memory");

	int result = directory_make(path, ACCESSPERMS, error)
			     ?: stage_meta(&files[axis_count], path, capture->meta, error);

	for (size_t i = 0; i < axis_count && result == 0; i++)
		result = stage_axis(&files[i], path, &capture->axes.items[i], error);
	/* Nothing moves until everything is written, and capture.json moves last. */
	for (size_t i = 0; i <= axis_count; i++) {
		result = result ?: staged_file_commit(&files[i], error);
		staged_file_free(&files[i]);
	}
	return result;
}
