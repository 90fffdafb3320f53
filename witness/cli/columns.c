#include "witness/cli/columns.h"

#include <stdio.h>

#include "common/text.h"

#define CELL_SIZE 1024
#define COLUMNS_MAX 16

static const char *cell_text(char cell[CELL_SIZE], const json_t *value)
{
	if (json_is_boolean(value))
		return json_is_true(value) ? "yes" : "no";
	if (json_is_number(value))
		snprintf(cell, CELL_SIZE, "%.*f", json_is_real(value), json_number_value(value));
	else if (json_string_length(value))
		text_clean(cell, CELL_SIZE, json_string_value(value), json_string_length(value));
	else
		return "-";
	return cell;
}

/* The header, for a NULL row. */
static void print_row(const json_t *row, const struct column *columns, const size_t *widths)
{
	char cell[CELL_SIZE];

	for (size_t i = 0; columns[i].key; i++)
		printf("%-*s", columns[i + 1].key ? (int)widths[i] + 2 : 0,
		       row ? cell_text(cell, json_object_get(row, columns[i].key)) : columns[i].title);
	putchar('\n');
}

void columns_print(const json_t *rows, const struct column *columns)
{
	size_t widths[COLUMNS_MAX] = {}, index;
	char cell[CELL_SIZE];
	const json_t *row;

	for (size_t i = 0; columns[i].key; i++) {
		widths[i] = strlen(columns[i].title);
		json_array_foreach(rows, index, row)
			widths[i] =
				MAX(widths[i], strlen(cell_text(cell, json_object_get(row, columns[i].key))));
	}
	print_row(NULL, columns, widths);
	json_array_foreach(rows, index, row)
		print_row(row, columns, widths);
}
