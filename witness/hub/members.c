#include "witness/hub/members.h"

#include <math.h>

static const json_t *member(const json_t *body, const char *name)
{
	const json_t *found = json_object_get(body, name);

	return json_is_null(found) ? NULL : found;
}

int member_text(const json_t *body, const char *name, const char **value, struct error *error)
{
	const json_t *found = member(body, name);

	if (found && !json_is_string(found))
		return error_set(error, -EINVAL, "\"%s\" must be a string%s", name,
				 json_is_number(found) ? "; put it in quotes" : "");
	if (found)
		*value = json_string_value(found);
	return 0;
}

int member_required_text(const json_t *body, const char *name, const char **ret, struct error *error)
{
	const char *text = "";
	int result = member_text(body, name, &text, error);

	if (result == 0 && !*text)
		return error_set(error, -EINVAL, "\"%s\" is required", name);
	if (result == 0)
		*ret = text;
	return result;
}

int member_integer(const json_t *body, const char *name, int64_t lowest, int64_t highest, int64_t *value,
		   struct error *error)
{
	const json_t *found = member(body, name);
	double number = json_number_value(found);

	if (found &&
	    (!json_is_number(found) || number != floor(number) || number < lowest || number > highest))
		return error_set(error, -EINVAL, "\"%s\" must be a whole number from %lld to %lld%s", name,
				 (long long)lowest, (long long)highest,
				 json_is_string(found) ? ", without quotes" : "");
	if (found)
		*value = number;
	return 0;
}
