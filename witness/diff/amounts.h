/* The verdict on axes whose samples come in batches. These compare as amounts for a unit of work. */
#pragma once

#include "common/axis.h"
#include "witness/diff/diff.h"
#include "witness/diff/verdict.h"

struct amounts_job {
	const struct diff_input *input;
	struct origin_rules *rules;
	unsigned axes; /* AXIS_BIT() of those that both sides have and amounts_cover() accepts */
	bool same_work;
	double false_alarm_rate;
};

/* Whether each capture that has the axis says how far its amounts can be trusted. */
bool amounts_cover(const struct diff_input *input, const char *axis);

/* Adds to the findings in shares, and merges those that have one cause. */
int amounts_compare(const struct amounts_job *job, struct verdict *verdict, struct error *error);
