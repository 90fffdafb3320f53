/* Rules that rename or drop labels, or drop what has them, as Prometheus's relabel_configs do. */
#pragma once

#include "common/json_text.h"

#define LABEL_NAME_MAX 100
#define LABEL_VALUE_MAX 1024

struct relabel;

/* `rules` is an array, or NULL for none. It must outlive the result. Messages start with a rule's index. */
int relabel_new(const json_t *rules, struct relabel **ret, struct error *error);
void relabel_free(struct relabel *relabel);

/*
 * Changes `labels`, an object of strings. Returns 0 when a rule drops what has them, unless `keeps_all` is
 * set, and otherwise 1.
 */
int relabel_apply(const struct relabel *relabel, json_t *labels, bool keeps_all);

/* Whether any rule reads, writes or removes that label. */
bool relabel_concerns(const struct relabel *relabel, const char *name);

bool label_name_is_valid(const char *name);

/* "" for one that is missing. */
static inline const char *label_value(const json_t *labels, const char *name)
{
	return json_string_value(json_object_get(labels, name)) ?: "";
}

/* An empty value removes it. Returns 0 or -ENOMEM. */
int label_set(json_t *labels, const char *name, const char *value);
