#include "ptop/worker/labelling.h"

#include <ctype.h>

#include "common/axis.h"

/* Each span makes samples of its own, so the ids go first, and the totals by a named label stay right. */
#define CELLS_WITH_IDS_MAX 32768
#define CELLS_WITH_NAMES_MAX 65536

static const struct {
	const char *key;
	size_t digits;
} ids[] = { { LABEL_TRACE_ID, TRACE_ID_DIGITS }, { LABEL_SPAN_ID, SPAN_ID_DIGITS } };

static int append(struct label_list *list, size_t index, size_t cells_max, const char *key, const char *value)
{
	bool is_full = list->labelling->labelled_cells >= cells_max;

	list->labelling->has_dropped |= is_full;
	if (is_full || (list->present >> index & 1))
		return 0;
	list->present |= 1U << index;
	return buffer_append(&list->bytes, key, strlen(key) + 1)
		       ?: buffer_append(&list->bytes, value, strlen(value) + 1);
}

/* Any other text under an id's key is the program's data. All zeros stand for no id. */
static int add_id(struct label_list *list, size_t index, const char *value)
{
	size_t digits = ids[index].digits;
	char id[TRACE_ID_DIGITS + 1];

	if (strspn(value, "0123456789abcdefABCDEF") != digits || value[digits] ||
	    strspn(value, "0") == digits)
		return 0;
	for (size_t i = 0; i <= digits; i++)
		id[i] = tolower(value[i]);
	return append(list, index, CELLS_WITH_IDS_MAX, ids[index].key, id);
}

int label_list_add(struct label_list *list, const char *key, const char *value)
{
	const struct label_names *names = &list->labelling->names;

	for (size_t i = 0; i < ARRAY_SIZE(ids); i++)
		if (equals(key, ids[i].key))
			return add_id(list, i, value);
	for (size_t i = 0; i < names->count; i++)
		if (equals(key, names->keys[i]))
			return append(list, ARRAY_SIZE(ids) + i, CELLS_WITH_NAMES_MAX, key, value);
	return 0;
}
