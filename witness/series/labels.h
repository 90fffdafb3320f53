/*
 * Sets of labels. A packed set is NAME NUL VALUE NUL for each, by name, and then one more NUL. Names are
 * spelt with letters, digits and underscores alone, and values are clean and never empty.
 */
#pragma once

#include "common/error.h"
#include "common/vec.h"

#define LABELS_MAX 64
#define LABEL_NAME_MAX 255
#define LABEL_VALUE_MAX 2048
#define LABEL_SERVICE "service_name"

struct label {
	const char *name, *value;
};

/* A zeroed one is empty. */
struct labels {
	struct buffer packed; /* the last NUL is not counted */
	size_t count;
};

/* Writes the name as it is stored: service.name becomes service_name. False when empty or too long. */
bool label_spell(const char *name, char ret[LABEL_NAME_MAX + 1]);

/* Replaces a label of that name; an empty value removes it. -EINVAL past a limit. */
int labels_set(struct labels *labels, const char *name, const char *value, struct error *error);
/* The same for a label that comes from a set, and so needs no checks. */
int labels_put(struct labels *labels, struct label label);
int labels_copy(struct labels *to, const struct labels *from);
void labels_free(struct labels *labels);
#define auto_labels auto_release(labels_free)

/* Empty when there is none. */
const char *labels_get(const char *packed, const char *name);

static inline const char *labels_packed(const struct labels *labels)
{
	return labels->packed.count ? (const char *)labels->packed.items : "";
}

static inline struct label labels_first(const char *packed)
{
	return (struct label){ packed, *packed ? packed + strlen(packed) + 1 : packed };
}

static inline struct label labels_next(struct label label)
{
	return labels_first(label.value + strlen(label.value) + 1);
}

#define labels_for_each(each, packed) \
	for (struct label each = labels_first(packed); *(each).name; (each) = labels_next(each))
