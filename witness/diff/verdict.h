/* The result as it is gathered, axis by axis, and its JSON. */
#pragma once

#include <jansson.h>

#include "witness/diff/search.h"

#define WHOLE_PROGRAM "[whole program]"

/* One sample type of one axis. */
struct measure {
	const char *axis, *type, *unit;
	const char *label; /* what a sentence calls it */
};

/* Running out of memory is remembered here, and reported by verdict_finish(). */
struct verdict {
	json_t *findings, *withdrawn, *compared, *skipped, *notes;
	json_t *doubt; /* why a lack of findings would not mean that nothing changed, or NULL */
	bool needs_cpu, failed;
};

void verdict_start(struct verdict *verdict);
void verdict_free(struct verdict *verdict);

/* The start of a finding: "function", "via", "file" and "line". NULL without memory. */
json_t *verdict_place(const struct table *table, struct blame blame, const char *stand_in);

void verdict_add_outcome(struct verdict *verdict, const struct measure *measure, const struct table *table,
			 const struct outcome *outcome);
/* An axis keeps the first reason that it is given. */
void verdict_skip(struct verdict *verdict, const char *axis, const char *format, ...)
	__attribute__((format(printf, 3, 4)));
void verdict_note(struct verdict *verdict, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Makes the last note a reason to be inconclusive. */
void verdict_doubt(struct verdict *verdict);

/* NULL without memory. */
json_t *verdict_finish(struct verdict *verdict);
