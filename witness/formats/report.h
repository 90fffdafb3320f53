/* One sample type of one capture, as a table of functions or as folded stacks. */
#pragma once

#include <stdio.h>

#include "witness/formats/capture.h"
#include "witness/formats/ranking.h"

struct report_choice {
	const struct capture_axis *axis;
	size_t type;
};

/*
 * Everywhere, `axis` and `type` may be NULL: the first axis that has the type, and the axis's default type.
 * -ENOENT comes with a message that lists what there is.
 */
int report_choose(const struct capture *capture, const char *axis, const char *type,
		  struct report_choice *ret, struct error *error);

/* What was captured and how completely, then the `rows` functions with the most self cost. */
int report_print_text(const struct capture *capture, const char *axis, const char *type, size_t rows,
		      FILE *out, struct error *error);

/* Parts of a table's row: a value with its share, and a name with its interval if that is wide. */
void report_print_cost(const struct ranking *ranking, int64_t value, FILE *out);
void report_print_name(const struct ranking *ranking, const struct function_cost *cost, FILE *out);

int report_print_folded(const struct capture *capture, const char *axis, const char *type, FILE *out,
			struct error *error);

int report_to_json(const struct capture *capture, const char *axis, const char *type, json_t **ret,
		   struct error *error);
