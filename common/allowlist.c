#include "common/allowlist.h"

#include <jansson.h>
#include <limits.h>
#include <stdio.h>

#include "common/text.h"

#define ALLOWLIST_SIZE_MAX MIB
#define UTF8_BOM "\xef\xbb\xbf"
#define ENTRY_EXAMPLE "{\"workload\": \"NAME\"}"

enum shape {
	SHAPE_NAME,
	SHAPE_PATH,
	SHAPE_TEXT,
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
	if (length > (shape == SHAPE_NAME ? WORKLOAD_NAME_MAX : PATH_MAX - 1))
		return "is too long";
	if (shape != SHAPE_TEXT && (text[0] == ' ' || text[length - 1] == ' '))
		return "starts or ends with a space";
	if (shape == SHAPE_NAME && strchr(text, '/'))
		return "must be a name, not a path";
	if (shape == SHAPE_PATH && text[0] != '/')
		return "must start with /";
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

static int read_uid(struct allowlist_entry *entry, const json_t *value, struct error *error)
{
	json_int_t uid = json_integer_value(value);

	if (!json_is_integer(value) || uid < 0 || uid >= UINT32_MAX)
		return error_set(error, -EINVAL, "\"uid\" must be a whole number from 0 to %u",
				 UINT32_MAX - 1);
	entry->has_uid = true;
	entry->uid = uid;
	return 0;
}

static int read_member(struct allowlist_entry *entry, const char *key, const json_t *value,
		       struct error *error)
{
	if (equals(key, "uid"))
		return read_uid(entry, value, error);
	for (size_t i = 0; i < ARRAY_SIZE(text_keys); i++)
		if (equals(key, text_keys[i].name))
			return read_text(entry, &text_keys[i], value, error);
	return error_set(
		error, -EINVAL,
		"unknown key \"%.64s\"; an entry has workload, namespace, exe, uid, cgroup and cmdline", key);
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
		int result = read_member(entry, key, value, error);

		if (result < 0)
			return result;
	}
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
		return error_set(error, -EINVAL, "\"targets\" is empty; name at least one workload");
	json_array_foreach(targets, index, value) {
		int result = read_entry(list, value, error);

		if (result < 0)
			return error_set(error, result, "targets[%zu]: %s", index, error->text);
	}
	return 0;
}

static int parse(const struct buffer *file, struct allowlist *list, struct error *error)
{
	const char *text = (const char *)file->items;
	json_error_t fault;

	if (strlen(text) != file->count)
		return error_set(error, -EINVAL, "has NUL bytes, as UTF-16 does; save it as UTF-8");
	if (starts_with(text, UTF8_BOM))
		text += strlen(UTF8_BOM);
	if (!text[strspn(text, " \t\r\n")])
		return error_set(error, -EINVAL, "the file is empty; name at least one workload");

	auto_release(json_decrefp) json_t *root =
		json_loads(text, JSON_REJECT_DUPLICATES | JSON_DECODE_ANY, &fault);

	if (root)
		return read_targets(list, root, error);

	/* The caller of ptop chooses the path, so a file that is no list is never quoted. */
	char *quotation = strstr(fault.text, " near '");

	if (quotation && json_error_code(&fault) != json_error_duplicate_key)
		*quotation = '\0';
	return error_set(error, -EINVAL, "line %d, column %d: not valid JSON: %s", fault.line, fault.column,
			 fault.text);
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
