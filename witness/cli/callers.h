/* The text report. A leaf says little on any axis but cpu, so those are also listed by the calling code. */
#pragma once

#include <stdio.h>

#include "witness/formats/capture.h"

/* report_print_text(), then the callers on that axis or, when nothing is chosen, a few on every axis. */
int callers_print_report(const struct capture *capture, const char *axis, const char *type, size_t rows,
			 FILE *out, struct error *error);
