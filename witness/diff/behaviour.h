/* What each sample type beyond the CPU means: how it varies, when it matters, and what it explains. */
#pragma once

#include "common/axis.h"
#include "witness/diff/amount.h"

/* Of the signs of one cause, the earliest here explains the rest. */
enum rank {
	RANK_EVENT,
	RANK_LEAK,
	RANK_ERRORS,
	RANK_IO,
	RANK_CALLS,
	RANK_ALLOC,
	RANK_LOCK,
	RANK_CPU,
	RANK_BYTES,
	RANK_FAULTS,
	RANK_MEMORY_CALLS,
	RANK_LATENCY,
	RANK_BLOCKED,
	RANK_COST_PER_MESSAGE,
	RANK_ASIDE, /* it may bear a finding out, and never makes one */
};

struct behaviour {
	enum axis axis;
	enum rank rank;
	const char *type, *unit;
	const char *label;    /* what a sentence calls it, after the name of the syscall, I/O or event */
	double floor_per_sec; /* a smaller change is trivia */
	double floor_share;   /* and so is a smaller part of the base's total */
	struct habit habit;
};

extern const struct behaviour behaviours[];
extern const size_t behaviour_count;

/* One syscall, error, kind of I/O, event or kind of wait. Either text may be empty. */
struct act {
	const char *name, *error;
	enum rank rank;
};

/* The syscall, I/O or event that the sample's leaf names, or "". */
const char *behaviour_name(const struct profile *profile, const struct profile_sample *sample);

struct act behaviour_act(const struct behaviour *behaviour, const struct profile *profile,
			 const struct profile_sample *sample);
