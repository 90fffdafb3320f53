/* One self-contained HTML file with a flame graph and a function table for each axis. */
#pragma once

#include "witness/diff/diff.h"

/* `axis` and `type`, which may be NULL, choose what is shown first. */
int page_write_report(const char *path, const struct capture *capture, const char *axis, const char *type,
		      struct error *error);

/* `diff` is what diff_compare() made of `input`. The captures of each side are pooled. */
int page_write_diff(const char *path, const struct diff_input *input, const json_t *diff,
		    struct error *error);
