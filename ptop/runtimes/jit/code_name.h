/* Takes out of a compiled function's name what differs between its tiers, and from one run to the next. */
#pragma once

#include "common/base.h"

#define CODE_NAME_SIZE 4096

struct code_name {
	const char *function;
	const char *file; /* may be empty */
	uint32_t start_line;
};

/* Cuts `text` up, and points into it. A name in no known style stays as it is. */
struct code_name code_name_parse(char *text);
