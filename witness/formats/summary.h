/* What capture.json says, in words. */
#pragma once

#include <stdio.h>

#include "witness/formats/capture.h"

/* Lines on what was captured, its gauges, its probes, each axis and the notes, all safe for a terminal. */
void summary_print(const struct capture *capture, FILE *out);

/* Only the lines on probes that did not attach. */
void summary_print_missing(const struct capture *capture, FILE *out);

/* What to say in place of a total of zero: how much of the window that axis watched. */
void summary_print_none(const struct capture *capture, const char *axis, FILE *out);
