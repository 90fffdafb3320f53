/* Captures as the data that profile.js draws, in a saved file and in the hub alike. types.d.ts has its shape.
 */
#pragma once

#include "witness/diff/diff.h"

/*
 * Prints the member "axes". The captures of each side are pooled, and there may be no base. An axis that
 * `diff`, which may be NULL, has skipped is left out: its graph would show changes that did not happen.
 */
int graph_print_axes(const struct diff_input *input, const json_t *diff, FILE *out, struct error *error);

bool graph_is_skipped(const json_t *diff, const char *axis);

/* Prints `before` as it is, and `text` as a JSON string. */
void graph_print_string(const char *before, const char *text, FILE *out);
