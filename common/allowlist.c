#include "common/allowlist.h"

#include <limits.h>
#include <stdio.h>

#include "common/axis.h"
#include "common/json_text.h"
#include "common/text.h"

#define ALLOWLIST_SIZE_MAX MIB
#define CONTINUOUS_HZ 19
#define ENTRY_EXAMPLE "{\"workload\": \"NAME\"}"

enum shape {
	SHAPE_NAME,
	SHAPE_PATH,
	SHAPE_TEXT,
	SHAPE_LABEL,
	SHAPE_VARIABLE,
};

static const struct text_key {
	const char *name;
	size_t offset;
	enum shape shape;
} text_keys[] = {
	{ "workload", offsetof(struct allowlist_entry, workload), SHAPE_NAME },
	{ "namespace", offsetof(struct allowlist_entry, namespace), SHAPE_NAME },
	{ "exe", offsetof(struct allowlist_entry, exe), SHAPE_PATH },
	{ "cgroup", offsetof(struct allowlist_entry, cgroup), SHAPE_PATH },
	{ "cmdline", offsetof(struct allowlist_entry, cmdline), SHAPE_TEXT },
	{ "env", offsetof(struct allowlist_entry, env), SHAPE_LABEL },
	{ "version_file", offsetof(struct allowlist_entry, version_file), SHAPE_PATH },
	{ "version_env", offsetof(struct allowlist_entry, version_env), SHAPE_VARIABLE },
};

static char **text_member(struct allowlist_entry *entry, const struct text_key *key)
{
	return (char **)((char *)entry + key->offset);
}

static const char *text_fault(const char *text, enum shape shape)
{
	size_t length = strlen(text);

	if (!text[strspn(text, " ")])
		return "is empty";
	if (strpbrk(text, "*?"))
		return "has a wildcard; each workload must be named in full";
	if (!text_is_clean(text, length))
		return "has a control character";
	if (length > (shape == SHAPE_NAME    ? WORKLOAD_NAME_MAX
		      : shape == SHAPE_LABEL ? RELEASE_LABEL_MAX
					     : PATH_MAX - 1))
		return "is too long";
	if (shape != SHAPE_TEXT && (text[0] == ' ' || text[length - 1] == ' '))
		return "starts or ends with a space";
	if (shape == SHAPE_NAME && strchr(text, '/'))
		return "must be a name, not a path";
	if (shape == SHAPE_PATH && text[0] != '/')
		return "must start with /";
	if (shape == SHAPE_VARIABLE && strpbrk(text, "=$ "))
		return "must be a variable's bare name, such as APP_VERSION";
	return NULL;
}

static int read_text(struct allowlist_entry *entry, const struct text_key *key, const json_t *value,
		     struct error *error)
{
	const char *text = json_string_value(value);
	const char *fault = text ? text_fault(text, key->shape) : "must be a string";

	if (fault)
		return error_set(error, -EINVAL, "\"%s\" %s", key->name, fault);
	*text_member(entry, key) = strdup(text);
	return *text_member(entry, key) ? 0 : error_set(error, -ENOMEM, "out of memory");
}

static int read_continuous(struct allowlist_entry *entry, const json_t *value, struct error *error)
{
	if (json_is_false(value))
		return 0;
	entry->hz = CONTINUOUS_HZ;
	entry->axes = AXIS_BIT(AXIS_CPU);
	if (json_is_true(value))
		return 0;
	if (!json_is_object(value))
		return error_set(
			error, -EINVAL,
			"\"continuous\" must be true, false or an object such as {\"hz\": 19, \"axes\": [\"cpu\"]}");
	if (json_text_check_keys(value, (const char *[]){ "hz", "axes", NULL }, error) < 0 ||
	    json_text_whole(value, "hz", 1, CAPTURE_HZ_MAX, &entry->hz, error) < 0 ||
	    json_text_choices(value, "axes", axis_names, AXIS_COUNT, &entry->axes, error) < 0)
		return error_set(error, -EINVAL, "continuous: %s", error->text);
	return 0;
}

static const char *label_fault(const char *key)
{
	if (!key)
		return "must be a string";
	if (equals(key, LABEL_THREAD_NAME) || equals(key, LABEL_BATCH) || equals(key, LABEL_ERRNO))
		return "is a label that Witness sets itself";
	if (strpbrk(key, "*?"))
		return "has a wildcard; each label must be named in full";
	return strlen(key) > LABEL_KEY_MAX ? "is over 60 bytes long" : text_fault(key, SHAPE_LABEL);
}

static int read_labels(struct label_names *names, const json_t *list, struct error *error)
{
	const json_t *value;
	size_t index;

	if (!json_is_array(list) || json_array_size(list) > LABEL_NAMES_MAX)
		return error_set(error, -EINVAL,
				 "\"labels\" must be a list of at most %d keys, such as [\"route\"]",
				 LABEL_NAMES_MAX);
	json_array_foreach(list, index, value) {
		const char *fault = label_fault(json_string_value(value));

		if (fault)
			return error_set(error, -EINVAL, "labels[%zu] %s", index, fault);
		snprintf(names->keys[names->count++], sizeof(*names->keys), "%s", json_string_value(value));
	}
	return 0;
}

static int read_member(struct allowlist_entry *entry, const json_t *object, const char *key,
		       const json_t *value, struct error *error)
{
	entry->has_uid |= equals(key, "uid");
	if (equals(key, "uid"))
		return json_text_whole(object, key, 0, UINT32_MAX - 1, &entry->uid, error);
	if (equals(key, "capture_on_deploy"))
		return json_text_bool(object, key, &entry->captures_on_deploy, error);
	if (equals(key, "labels"))
		return read_labels(&entry->labels, value, error);
	if (equals(key, "continuous"))
		return read_continuous(entry, value, error);
	for (size_t i = 0; i < ARRAY_SIZE(text_keys); i++)
		if (equals(key, text_keys[i].name))
			return read_text(entry, &text_keys[i], value, error);
	return error_set(
		error, -EINVAL,
		"unknown key \"%.64s\"; an entry has workload, namespace, exe, uid, cgroup, cmdline and labels, and for "
		"continuous mode continuous, capture_on_deploy, env, version_file and version_env",
		key);
}

static int read_entry(struct allowlist *list, json_t *object, struct error *error)
{
	const char *key;
	json_t *value;

	if (json_is_string(object) && strchr(json_string_value(object), '*'))
		return error_set(error, -EINVAL,
				 "a wildcard is refused; name each workload as " ENTRY_EXAMPLE);
	if (!json_is_object(object))
		return error_set(error, -EINVAL, "must be an object such as " ENTRY_EXAMPLE);
	if (vec_push(&list->entries, (struct allowlist_entry){}) < 0)
		return error_set(error, -ENOMEM, "out of memory");

	struct allowlist_entry *entry = &list->entries.items[list->entries.count - 1];

	json_object_foreach(object, key, value) {
		int result = read_member(entry, object, key, value, error);

		if (result < 0)
			return result;
	}
	if (entry->version_file && entry->version_env)
		return error_set(error, -EINVAL, "give \"version_file\" or \"version_env\", not both");
	return entry->workload ? 0 : error_set(error, -EINVAL, "\"workload\" is missing");
}

static int read_targets(struct allowlist *list, json_t *root, struct error *error)
{
	json_t *targets = json_object_get(root, "targets"), *value;
	const char *key;
	size_t index;

	if (!json_is_object(root))
		return error_set(error, -EINVAL,
				 "must be an object such as {\"targets\": [" ENTRY_EXAMPLE "]}");
	json_object_foreach(root, key, value)
		if (!equals(key, "targets"))
			return error_set(
				error, -EINVAL,
				"unknown key \"%.64s\" at the top level; the only one is \"targets\"", key);
	if (!targets)
		return error_set(error, -EINVAL, "\"targets\" is missing");
	if (json_is_string(targets) && strchr(json_string_value(targets), '*'))
		return error_set(error, -EINVAL, "\"targets\" is a wildcard; name each workload in a list");
	if (!json_is_array(targets))
		return error_set(error, -EINVAL, "\"targets\" must be a list");
	if (!json_array_size(targets))
		return error_set(error, -ENODATA, "\"targets\" is empty; name at least one workload");
	json_array_foreach(targets, index, value) {
		int result = read_entry(list, value, error);

		if (result < 0)
			return error_set(error, result, "targets[%zu]: %s", index, error->text);
	}
	return 0;
}

static int parse(const struct buffer *file, struct allowlist *list, struct error *error)
{
	auto_json json_t *root = NULL;
	int result = json_text_parse(file, &root, error);

	if (result == -ENODATA)
		return error_set(error, -EINVAL, "the file is empty; name at least one workload");
	return result ?: read_targets(list, root, error);
}

int allowlist_read(int fd, const char *path, struct allowlist **ret, struct error *error)
{
	auto_release(allowlist_freep) struct allowlist *list = calloc(1, sizeof(*list));
	auto_buffer struct buffer file = {};
	int result = list ? buffer_read_fd(&file, fd, ALLOWLIST_SIZE_MAX) : -ENOMEM;

	if (result == -EFBIG)
		return error_set(error, result, "%s: a target list may be 1 MiB at most", path);
	if (result < 0)
		return error_set(error, result, "%s: %s", path, strerror(-result));
	result = parse(&file, list, error);
	if (result < 0)
		return error_set(error, result, "%s: %s", path, error->text);
	*ret = take_pointer(list);
	return 0;
}

void allowlist_free(struct allowlist *list)
{
	if (!list)
		return;
	vec_for_each(entry, &list->entries)
		for (size_t i = 0; i < ARRAY_SIZE(text_keys); i++)
			free(*text_member(entry, &text_keys[i]));
	vec_free(&list->entries);
	free(list);
}

static bool are_equal(struct allowlist_entry a, struct allowlist_entry b)
{
	for (size_t i = 0; i < ARRAY_SIZE(text_keys); i++)
		if (!equals(*text_member(&a, &text_keys[i]) ?: "", *text_member(&b, &text_keys[i]) ?: ""))
			return false;
	return a.has_uid == b.has_uid && a.uid == b.uid && a.hz == b.hz && a.axes == b.axes &&
	       a.captures_on_deploy == b.captures_on_deploy &&
	       memcmp(&a.labels, &b.labels, sizeof(a.labels)) == 0;
}

bool allowlist_has(const struct allowlist *list, const struct allowlist_entry *entry)
{
	vec_for_each(listed, &list->entries)
		if (equals(listed->workload, entry->workload) && are_equal(*listed, *entry))
			return true;
	return false;
}

int allowlist_require(const struct allowlist *list, const char *workload, const char *path,
		      struct error *error)
{
	vec_for_each(entry, &list->entries)
		if (equals(entry->workload, workload))
			return 0;
	return error_set(error, -EACCES,
			 "workload '%s' is not listed in %s; an administrator can add it there", workload,
			 path);
}
