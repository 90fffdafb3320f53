/* An array of JSON objects, as aligned columns on stdout. */
#pragma once

#include <jansson.h>

struct column {
	const char *title, *key;
};

/* `columns` ends with a zeroed one. A value that is absent or empty shows as '-'. */
void columns_print(const json_t *rows, const struct column *columns);
