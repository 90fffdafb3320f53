#include "witness/continuous/releases.h"

#include <fcntl.h>
#include <stdio.h>

#include "common/json_text.h"
#include "common/text.h"
#include "witness/formats/staged_file.h"

#define RELEASES_FORMAT 1
#define FILE_SIZE_MAX (16 * MIB)
#define RELEASES_MAX 8192
#define BUILD_SUFFIX_LENGTH 12
#define FIELDS "{ss ss ss ss ss sb}"

#define copy_text(to, text) text_clean(to, sizeof(to), text, strlen(text))

static int read_release(struct releases *releases, json_t *object)
{
	const char *workload, *env, *version, *build_id, *label;
	struct release release = { .seen_ns = clock_ns(CLOCK_MONOTONIC) };
	int is_captured;

	if (json_unpack(object, FIELDS, "workload", &workload, "env", &env, "version", &version, "build_id",
			&build_id, "label", &label, "captured", &is_captured) < 0)
		return -EBADMSG;
	copy_text(release.workload, workload);
	copy_text(release.env, env);
	copy_text(release.version, version);
	copy_text(release.build_id, build_id);
	copy_text(release.label, label);
	release.is_captured = is_captured;
	return vec_push(&releases->all, release);
}

static int read_releases(struct releases *releases, const struct buffer *file, struct error *error)
{
	auto_json json_t *root = NULL;
	json_t *object;
	size_t index;

	if (json_text_parse(file, &root, error) < 0)
		return -EBADMSG;

	json_int_t format = json_integer_value(json_object_get(root, "format"));

	if (format > RELEASES_FORMAT)
		return error_set(error, -EPROTONOSUPPORT,
				 "it has format %lld, from a newer Witness, and this one reads format %d",
				 format, RELEASES_FORMAT);
	if (format != RELEASES_FORMAT || !json_is_array(json_object_get(root, "releases")))
		return error_set(error, -EBADMSG, "it is not a list of releases");
	json_array_foreach(json_object_get(root, "releases"), index, object)
		if (read_release(releases, object) < 0)
			return error_set(error, -EBADMSG, "releases[%zu] is damaged", index);
	return 0;
}

int releases_load(struct releases *releases, const char *path, struct error *error)
{
	auto_buffer struct buffer file = {};
	int result = buffer_read_file(&file, AT_FDCWD, path, FILE_SIZE_MAX);

	if (result == -ENOENT)
		return 0;
	result = result < 0 ? error_set(error, result, "%s", strerror(-result))
			    : read_releases(releases, &file, error);
	return result < 0 ? error_set(error, result,
				      "%s: %s; if it is removed, each workload is captured once more", path,
				      error->text)
			  : 0;
}

int releases_save(struct releases *releases, const char *path, struct error *error)
{
	auto_release(staged_file_free) struct staged_file file = {};
	json_t *list = json_array();
	auto_json json_t *root = json_pack("{siso}", "format", RELEASES_FORMAT, "releases", list);
	bool is_whole = root;

	vec_for_each(release, &releases->all)
		is_whole = is_whole &&
			   json_array_append_new(list, json_pack(FIELDS, "workload", release->workload, "env",
								 release->env, "version", release->version,
								 "build_id", release->build_id, "label",
								 release->label, "captured",
								 release->is_captured)) == 0;

	auto_free char *text = is_whole ? json_dumps(root, JSON_INDENT(1)) : NULL;

	if (!text)
		return error_set(error, -ENOMEM, "out of memory");
	releases->has_changed = false;
	return staged_file_write(&file, path, text, strlen(text), error) ?: staged_file_commit(&file, error);
}

static bool are_rivals(const struct release *a, const struct release *b)
{
	return equals(a->workload, b->workload) && equals(a->env, b->env);
}

struct release *releases_find(struct releases *releases, const struct release *wanted)
{
	vec_for_each(release, &releases->all)
		if (are_rivals(release, wanted) && equals(release->version, wanted->version) &&
		    equals(release->build_id, wanted->build_id))
			return release;
	return NULL;
}

/* Captures under one version are pooled, so a new executable with the old version needs a label of its own.
 */
static void choose_label(const struct releases *releases, struct release *release)
{
	copy_text(release->label, *release->version ? release->version : release->build_id);
	vec_for_each(other, &releases->all)
		if (*release->version && are_rivals(other, release) &&
		    equals(other->version, release->version)) {
			char label[2 * RELEASE_TEXT_SIZE];
			size_t length = text_clean(label, RELEASE_TEXT_SIZE - 1 - BUILD_SUFFIX_LENGTH,
						   release->version, strlen(release->version));

			snprintf(label + length, sizeof(label) - length, "+%.*s", BUILD_SUFFIX_LENGTH,
				 release->build_id);
			copy_text(release->label, label);
		}
}

int releases_see(struct releases *releases, const struct replica_report *replica, uint64_t now_ns)
{
	struct release seen = { .pid = replica->live_pid, .seen_ns = now_ns };

	copy_text(seen.workload, replica->target.workload);
	copy_text(seen.env, replica->env);
	copy_text(seen.version, replica->version);
	copy_text(seen.build_id, replica->build_id);

	struct release *known = releases_find(releases, &seen);

	if (known) {
		known->pid = seen.pid;
		known->seen_ns = now_ns;
		return 0;
	}
	if (releases->all.count == RELEASES_MAX)
		return -E2BIG;
	choose_label(releases, &seen);
	releases->has_changed = true;
	return vec_push(&releases->all, seen);
}

static bool is_replaced(const struct releases *releases, const struct release *release, uint64_t span_ns)
{
	vec_for_each(other, &releases->all)
		if (other->seen_ns > release->seen_ns + span_ns && are_rivals(other, release))
			return true;
	return false;
}

void releases_forget_replaced(struct releases *releases, uint64_t span_ns)
{
	for (size_t i = releases->all.count; i-- > 0;)
		if (is_replaced(releases, &releases->all.items[i], span_ns)) {
			releases->all.items[i] = releases->all.items[--releases->all.count];
			releases->has_changed = true;
		}
}
