#include "witness/export/archive.h"

#include <dirent.h>
#include <fcntl.h>
#include <libdeflate.h>
#include <limits.h>
#include <stdio.h>

#include "common/json_text.h"
#include "common/pprof.h"
#include "witness/formats/directory.h"
#include "witness/formats/staged_file.h"

#define LABELS_ENDING ".json"
#define PROFILE_ENDING ".pb.gz"
#define LABELS_FILE_MAX (256 * KIB)
#define TIME_FORMAT "%Y%m%dT%H%M%SZ"
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.-"
/* Making room lists the whole folder, so it makes some to spare. */
#define SHARE_LEFT_BY_PRUNING 0.9

DEFINE_RELEASE(DIR *, closedir)

static const char *const endings[] = { LABELS_ENDING, PROFILE_ENDING };

static const char *path_of(char ret[PATH_MAX], const char *folder, const char *name, const char *ending)
{
	snprintf(ret, PATH_MAX, "%s/%s%s", folder, name, ending);
	return ret;
}

int archive_pack(const json_t *labels, const void *pprof, size_t size, struct buffer *entry,
		 struct error *error)
{
	auto_profile struct profile *profile = NULL;
	int result = pprof_decode(pprof, size, &profile, error);

	if (result < 0)
		return result;

	auto_json json_t *about = json_pack("{si sI sO}", "format", ARCHIVE_FORMAT, "time_unix_sec",
					    (json_int_t)(profile->time_ns / NS_PER_SEC), "labels", labels);
	auto_free char *text = json_dumps(about, JSON_INDENT(1) | JSON_SORT_KEYS);

	if (!text || buffer_append(entry, text, strlen(text) + 1) < 0 ||
	    buffer_append(entry, pprof, size) < 0)
		return error_set(error, -ENOMEM, "out of memory");
	return 0;
}

/* The checksum tells replicas apart, and makes a second try write the same files. */
static void make_name(const struct buffer *entry, char name[NAME_MAX])
{
	auto_json json_t *about = json_loads((const char *)entry->items, 0, NULL);
	const json_t *labels = json_object_get(about, "labels");
	time_t seconds = json_integer_value(json_object_get(about, "time_unix_sec"));
	size_t length = strftime(name, NAME_MAX, TIME_FORMAT, gmtime_r(&seconds, &(struct tm){}));

	snprintf(name + length, NAME_MAX - length, "-%.64s-%.64s-%08x",
		 json_string_value(json_object_get(labels, "service_name")) ?: "",
		 json_string_value(json_object_get(labels, "__name__")) ?: "",
		 libdeflate_crc32(0, entry->items, entry->count));
	for (char *odd = name; *(odd += strspn(odd, NAME_CHARACTERS));)
		*odd = '_';
}

static int compare_names(const void *a, const void *b)
{
	return strcmp(*(char *const *)a, *(char *const *)b);
}

/* Other files may share the folder, and are left alone. */
static bool is_ours(const char *file_name)
{
	const char *rest = strptime(file_name, TIME_FORMAT, &(struct tm){});

	return rest && *rest == '-' && ends_with(rest, LABELS_ENDING);
}

int archive_list(const char *path, struct archive_names *names, struct error *error)
{
	auto_release(closedirp) DIR *listing = opendir(path);

	if (!listing)
		return error_set(error, -errno, "cannot list %s: %m", path);
	for (const struct dirent *file; (file = readdir(listing));) {
		if (!is_ours(file->d_name))
			continue;

		auto_free char *name = strndup(file->d_name, strlen(file->d_name) - strlen(LABELS_ENDING));

		if (!name || vec_push(names, take_pointer(name)) < 0)
			return error_set(error, -ENOMEM, "out of memory");
	}
	vec_sort(names, compare_names);
	return 0;
}

void archive_names_free(struct archive_names *names)
{
	vec_for_each(name, names)
		free(*name);
	vec_free(names);
}

static uint64_t bytes_on_disk(const char *folder, const char *name)
{
	char path[PATH_MAX];
	uint64_t bytes = 0;
	struct stat st;

	for (size_t i = 0; i < ARRAY_SIZE(endings); i++)
		if (stat(path_of(path, folder, name, endings[i]), &st) == 0)
			bytes += st.st_blocks * S_BLKSIZE;
	return bytes;
}

/* Counts afresh, since the operator may have carried files away. The newest always stays. */
static int prune(struct archive *archive, size_t *ret_removed, struct error *error)
{
	auto_release(archive_names_free) struct archive_names names = {};
	int result = archive_list(archive->path, &names, error);
	char path[PATH_MAX];

	archive->bytes = 0;
	vec_for_each(name, &names)
		archive->bytes += bytes_on_disk(archive->path, *name);
	if (archive->bytes <= archive->bytes_max)
		return result;
	for (size_t i = 0; i + 1 < names.count && archive->bytes > SHARE_LEFT_BY_PRUNING * archive->bytes_max;
	     i++) {
		archive->bytes -= MIN(archive->bytes, bytes_on_disk(archive->path, names.items[i]));
		for (size_t ending = 0; ending < ARRAY_SIZE(endings); ending++)
			unlink(path_of(path, archive->path, names.items[i], endings[ending]));
		++*ret_removed;
	}
	return result;
}

static int write_file(const char *folder, const char *name, const char *ending, const void *bytes,
		      size_t size, struct error *error)
{
	auto_release(staged_file_free) struct staged_file file = {};
	char path[PATH_MAX];

	return staged_file_write(&file, path_of(path, folder, name, ending), bytes, size, error)
		       ?: staged_file_commit(&file, error);
}

static int sync_folder(const char *path, struct error *error)
{
	auto_close int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	return fd < 0 || fsync(fd) < 0 ? error_set(error, -errno, "cannot write %s: %m", path) : 0;
}

int archive_add(struct archive *archive, const struct buffer *entry, size_t *ret_removed, struct error *error)
{
	size_t text_size = strnlen((const char *)entry->items, entry->count - 1);
	bool is_uncounted = !archive->bytes;
	char name[NAME_MAX];

	*ret_removed = 0;
	make_name(entry, name);
	if (directory_make(archive->path, 0700, error) < 0 ||
	    write_file(archive->path, name, PROFILE_ENDING, entry->items + text_size + 1,
		       entry->count - text_size - 1, error) < 0 ||
	    write_file(archive->path, name, LABELS_ENDING, entry->items, text_size, error) < 0 ||
	    sync_folder(archive->path, error) < 0)
		return -EIO;
	archive->bytes += bytes_on_disk(archive->path, name);
	return is_uncounted || archive->bytes > archive->bytes_max ? prune(archive, ret_removed, error) : 0;
}

static int read_file(const char *path, size_t limit, struct buffer *out, struct error *error)
{
	int result = buffer_read_file(out, AT_FDCWD, path, limit);

	return result < 0 ? error_set(error, result, "%s: %s", path, strerror(-result)) : 0;
}

int archive_read(const char *path, const char *name, json_t **ret_labels, struct buffer *pprof,
		 struct error *error)
{
	auto_buffer struct buffer text = {};
	auto_json json_t *about = NULL;
	char file[PATH_MAX];

	if (read_file(path_of(file, path, name, LABELS_ENDING), LABELS_FILE_MAX, &text, error) < 0)
		return -EIO;
	if (json_text_parse(&text, &about, error) < 0)
		return error_set(error, -EBADMSG, "%s: %s", file, error->text);

	json_int_t format = json_integer_value(json_object_get(about, "format"));
	json_t *labels = json_object_get(about, "labels");

	if (format > ARCHIVE_FORMAT)
		return error_set(
			error, -EPROTONOSUPPORT,
			"%s has format %lld, and this witness reads up to format %d; use a newer witness",
			file, format, ARCHIVE_FORMAT);
	if (format < 1 || !json_is_object(labels))
		return error_set(error, -EBADMSG, "%s: it needs \"format\" and \"labels\"", file);
	if (read_file(path_of(file, path, name, PROFILE_ENDING), PPROF_SIZE_MAX, pprof, error) < 0)
		return -EIO;
	*ret_labels = json_incref(labels);
	return 0;
}
