/* The verdict: what changed between the captures of two versions. */
#pragma once

#include <stdio.h>

#include "witness/formats/capture.h"

struct diff_input {
	struct capture *const *base, *const *head; /* oldest first; later heads confirm the first */
	size_t base_count, head_count;
	const char *own_pattern; /* NULL to recognise first-party code automatically */
};

/* The result is the JSON that `witness diff --json` prints; every other rendering is made from it. */
int diff_compare(const struct diff_input *input, json_t **ret, struct error *error);

/* For refusing a bad `own_pattern` before any work is done. */
int diff_check_pattern(const char *own_pattern, struct error *error);

/* An inconclusive result for when the caller knows that no comparison is sound. NULL without memory. */
json_t *diff_inconclusive(const char *reason);

bool diff_is_regression(const json_t *diff);
void diff_print_text(const json_t *diff, FILE *out);
void diff_print_markdown(const json_t *diff, FILE *out);
