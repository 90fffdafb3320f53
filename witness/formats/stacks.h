/* Profiles as people read them: stacks of function names, with inlined calls as frames of their own. */
#pragma once

#include "common/profile.h"

#define STACKS_UNUSED (-1)

/* Set `columns`, perhaps `rename`, and leave the rest zero. */
struct stacks {
	size_t columns;
	/* Writes the name under which a function is counted, and returns its length. */
	size_t (*rename)(char *out, size_t size, const char *name);
	struct intern names;
	struct intern rows;	/* arrays of name ids, root first */
	vec_of(int64_t) values; /* by row, then column */
};

/* Adds each of the profile's types to the column given for it. Fails as profile_add_sample() does. */
int stacks_add(struct stacks *stacks, const struct profile *profile, const int *column_of_type);

void stacks_free(struct stacks *stacks);
#define auto_stacks auto_release(stacks_free)

static inline const uint32_t *stacks_row(const struct stacks *stacks, size_t row, size_t *ret_depth)
{
	*ret_depth = intern_key_size(&stacks->rows, row) / sizeof(uint32_t);
	return intern_key(&stacks->rows, row);
}
