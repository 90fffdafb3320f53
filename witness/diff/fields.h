/* Members of a JSON object, where a missing one reads as empty. */
#pragma once

#include <jansson.h>

static inline const char *text_at(const json_t *object, const char *key)
{
	return json_string_value(json_object_get(object, key)) ?: "";
}

static inline double number_at(const json_t *object, const char *key)
{
	return json_number_value(json_object_get(object, key));
}
