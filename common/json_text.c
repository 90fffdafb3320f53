#include "common/json_text.h"

#include "common/text.h"

int json_text_parse(const struct buffer *file, json_t **ret, struct error *error)
{
	const char *text = (const char *)file->items;
	json_error_t fault;

	if (strlen(text) != file->count)
		return error_set(error, -EINVAL, "has NUL bytes, as UTF-16 does; save it as UTF-8");
	if (starts_with(text, UTF8_MARK))
		text += strlen(UTF8_MARK);
	if (!text[strspn(text, " \t\r\n")])
		return error_set(error, -ENODATA, "the file is empty");

	json_t *root = json_loads(text, JSON_REJECT_DUPLICATES | JSON_DECODE_ANY, &fault);

	if (root) {
		*ret = root;
		return 0;
	}

	/* The caller of ptop chooses a path, and settings may hold secrets. */
	char *quotation = strstr(fault.text, " near '");

	if (quotation && json_error_code(&fault) != json_error_duplicate_key)
		*quotation = '\0';
	return error_set(error, -EINVAL, "line %d, column %d: not valid JSON: %s", fault.line, fault.column,
			 fault.text);
}

/* Ends the message with the names, as in "a, b and c". */
static int list_names(struct error *error, const char *const *names, size_t count, const char *last_joint)
{
	for (size_t i = 0; i < count; i++)
		error_format(error, "%s%s%s", error->text,
			     i == 0	     ? " "
			     : i + 1 < count ? ", "
					     : last_joint,
			     names[i]);
	return -EINVAL;
}

static int find_name(const char *name, const char *const *names, size_t count)
{
	for (size_t i = 0; name && i < count; i++)
		if (equals(name, names[i]))
			return i;
	return -ENOENT;
}

int json_text_check_keys(const json_t *object, const char *const *keys, struct error *error)
{
	size_t count = 0;
	const char *key;
	json_t *value;

	while (keys[count])
		count++;
	if (!json_is_object(object)) {
		error_format(error, "must be an object, whose keys are");
		return list_names(error, keys, count, " and ");
	}
	json_object_foreach((json_t *)object, key, value) {
		if (find_name(key, keys, count) < 0) {
			error_format(error, "unknown key \"%.64s\"; the keys are", key);
			return list_names(error, keys, count, " and ");
		}
	}
	return 0;
}

int json_text_bool(const json_t *object, const char *key, bool *value, struct error *error)
{
	const json_t *given = json_object_get(object, key);

	if (given && !json_is_boolean(given))
		return error_set(error, -EINVAL, "\"%s\" must be true or false, without quotes", key);
	*value = given ? json_is_true(given) : *value;
	return 0;
}

int json_text_whole(const json_t *object, const char *key, uint32_t lowest, uint32_t highest, uint32_t *value,
		    struct error *error)
{
	const json_t *given = json_object_get(object, key);
	double number = json_number_value(given);

	if (given &&
	    (!json_is_number(given) || number < lowest || number > highest || number != (uint32_t)number))
		return error_set(error, -EINVAL, "\"%s\" must be a whole number from %u to %u%s", key, lowest,
				 highest, json_is_string(given) ? ", without quotes" : "");
	*value = given ? number : *value;
	return 0;
}

int json_text_number(const json_t *object, const char *key, double lowest, double highest, double *value,
		     struct error *error)
{
	const json_t *given = json_object_get(object, key);
	double number = json_number_value(given);

	if (given && (!json_is_number(given) || number < lowest || number > highest))
		return error_set(error, -EINVAL, "\"%s\" must be a number from %g to %g", key, lowest,
				 highest);
	*value = given ? number : *value;
	return 0;
}

int json_text_string(const json_t *object, const char *key, const char **value, struct error *error)
{
	const json_t *given = json_object_get(object, key);

	if (given && !json_is_string(given))
		return error_set(error, -EINVAL, "\"%s\" must be a string", key);
	*value = given ? json_string_value(given) : *value;
	return 0;
}

int json_text_choices(const json_t *object, const char *key, const char *const *names, size_t count,
		      uint32_t *value, struct error *error)
{
	const json_t *given = json_object_get(object, key), *item;
	uint32_t chosen = 0;
	size_t index;

	if (!given)
		return 0;
	json_array_foreach(given, index, item) {
		int found = find_name(json_string_value(item), names, count);

		if (found < 0) {
			error_format(error, "\"%s\"[%zu] must be", key, index);
			return list_names(error, names, count, " or ");
		}
		chosen |= 1U << found;
	}
	if (!chosen) {
		error_format(error, "\"%s\" must be a list of one or more of", key);
		return list_names(error, names, count, " and ");
	}
	*value = chosen;
	return 0;
}

int json_text_choice(const json_t *object, const char *key, const char *const *names, size_t count,
		     uint32_t *value, struct error *error)
{
	const json_t *given = json_object_get(object, key);
	int found = given ? find_name(json_string_value(given), names, count) : (int)*value;

	if (found < 0) {
		error_format(error, "\"%s\" must be", key);
		return list_names(error, names, count, " or ");
	}
	*value = found;
	return 0;
}
