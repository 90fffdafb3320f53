/* JSON files that people write, and the values that more than one of them has. */
#pragma once

#include <jansson.h>

#include "common/error.h"
#include "common/vec.h"

#define auto_json auto_release(json_decrefp)

/* `file` ends in a NUL that is not counted. Returns -ENODATA when it holds only blanks. Nothing is quoted. */
int json_text_parse(const struct buffer *file, json_t **ret, struct error *error);

/* Refuses what is not an object, or has a key that is not among `keys`, which ends in NULL. */
int json_text_check_keys(const json_t *object, const char *const *keys, struct error *error);

/* These leave the value as it is when the object has no such key. */
int json_text_bool(const json_t *object, const char *key, bool *value, struct error *error);
int json_text_whole(const json_t *object, const char *key, uint32_t lowest, uint32_t highest, uint32_t *value,
		    struct error *error);
int json_text_number(const json_t *object, const char *key, double lowest, double highest, double *value,
		     struct error *error);
/* The string belongs to the object. */
int json_text_string(const json_t *object, const char *key, const char **value, struct error *error);

/* A list of one or more of `names`, as a bit for each. */
int json_text_choices(const json_t *object, const char *key, const char *const *names, size_t count,
		      uint32_t *value, struct error *error);

/* A string that is one of `names`, as its index. */
int json_text_choice(const json_t *object, const char *key, const char *const *names, size_t count,
		     uint32_t *value, struct error *error);
