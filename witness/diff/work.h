/* The unit of work that amounts are divided by, so that more traffic alone moves nothing. */
#pragma once

#include "witness/diff/amount.h"
#include "witness/diff/diff.h"

enum work_unit {
	WORK_RUN, /* of a command that ran to its end */
	WORK_MESSAGE,
	WORK_CPU_SECOND,
	WORK_SECOND,
	WORK_UNIT_COUNT,
};

extern const char *const work_unit_names[WORK_UNIT_COUNT];

/* Chooses the best unit that every capture has, and sets the duration and the work in one amount for each. */
enum work_unit work_measure(const struct diff_input *input, bool same_work, struct amount *amounts);
