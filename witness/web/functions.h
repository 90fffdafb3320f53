/* Whose code each drawn function is, by the verdict's own rules, and where its source is. */
#pragma once

#include "witness/diff/table.h"
#include "witness/formats/named_stacks.h"

struct function {
	bool is_own;
	uint32_t file, line;  /* its busiest line in the newest run that has it; 0 when not known */
	const char *spelling; /* its name in that run, or NULL */
};

struct functions {
	struct function *by_name;
	struct intern files; /* the first is empty */
};

/* Fills a zeroed one for the names of `stacks`, which holds the runs. Free it even if this fails. */
int functions_survey(struct functions *functions, const struct named_stacks *stacks, struct run *runs,
		     size_t run_count, const char *own_pattern, struct error *error);
void functions_free(struct functions *functions);
