/* What capture.json says, in words. */
#pragma once

#include <stdio.h>

#include "witness/formats/capture.h"

/* Lines on what was captured, its probes, each axis and the notes, all safe for a terminal. */
void summary_print(const struct capture *capture, FILE *out);
