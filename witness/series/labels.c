#include "witness/series/labels.h"

#include <ctype.h>

#include "common/text.h"

bool label_spell(const char *name, char ret[LABEL_NAME_MAX + 1])
{
	size_t length = 0;

	if (isdigit((unsigned char)*name))
		ret[length++] = '_';
	for (; *name && length < LABEL_NAME_MAX; name++)
		ret[length++] = isalnum((unsigned char)*name) ? *name : '_';
	ret[length] = '\0';
	return length && !*name;
}

const char *labels_get(const char *packed, const char *name)
{
	labels_for_each(label, packed)
		if (equals(label.name, name))
			return label.value;
	return "";
}

int labels_put(struct labels *labels, struct label label)
{
	const char *name = label.name, *value = label.value;
	struct buffer *packed = &labels->packed;
	size_t added = *value ? strlen(name) + strlen(value) + 2 : 0;

	if (vec_reserve(packed, added + 1) < 0)
		return -ENOMEM;
	packed->items[packed->count] = '\0';

	char *start = (char *)packed->items;
	struct label place = labels_first(start);

	while (*place.name && strcmp(place.name, name) < 0)
		place = labels_next(place);

	char *at = (char *)place.name;
	size_t removed = equals(place.name, name) ? labels_next(place).name - at : 0;

	memmove(at + added, at + removed, start + packed->count + 1 - (at + removed));
	if (added)
		memcpy(stpcpy(at, name) + 1, value, strlen(value) + 1);
	packed->count += added - removed;
	labels->count += (added > 0) - (removed > 0);
	return 0;
}

int labels_set(struct labels *labels, const char *name, const char *value, struct error *error)
{
	char spelt[LABEL_NAME_MAX + 1], clean[LABEL_VALUE_MAX + 1];

	if (!label_spell(name, spelt))
		return error_set(error, -EINVAL, "a label's name must have 1 to %d bytes: '%.40s'",
				 LABEL_NAME_MAX, name);
	if (strlen(value) > LABEL_VALUE_MAX)
		return error_set(error, -EINVAL, "the value of label %s is over the limit of %d bytes", spelt,
				 LABEL_VALUE_MAX);
	text_clean(clean, sizeof(clean), value, strlen(value));
	if (labels_put(labels, (struct label){ spelt, clean }) < 0)
		return error_set(error, -ENOMEM, "out of memory");
	if (labels->count > LABELS_MAX)
		return error_set(error, -EINVAL, "more than the limit of %d labels", LABELS_MAX);
	return 0;
}

int labels_copy(struct labels *to, const struct labels *from)
{
	to->packed.count = 0;
	if (buffer_append(&to->packed, labels_packed(from), from->packed.count + 1) < 0)
		return -ENOMEM;
	to->packed.count--;
	to->count = from->count;
	return 0;
}

void labels_free(struct labels *labels)
{
	vec_free(&labels->packed);
	labels->count = 0;
}
