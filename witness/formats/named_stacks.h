/* Profiles as people read them: stacks of function names, with inlined calls as frames of their own. */
#pragma once

#include "common/profile.h"

#define COLUMN_UNUSED (-1)

/* Set `columns`, perhaps `by_batch` and `rename`, and leave the rest zero. */
struct named_stacks {
	size_t columns;
	bool by_batch; /* each type takes BATCH_COUNT columns; needs batches_split() */
	/* Writes the name under which a function is counted, and returns its length. */
	size_t (*rename)(char *out, size_t size, const char *name);
	struct intern names;
	struct intern rows;	/* arrays of name ids, root first */
	vec_of(int64_t) values; /* by row, then column */
};

/* Adds each of the profile's types to the column given for it. Fails as profile_add_sample() does. */
int named_stacks_add(struct named_stacks *stacks, const struct profile *profile, const int *column_of_type);

void named_stacks_free(struct named_stacks *stacks);

/* A location with no function goes by its file's name in brackets, as in `go tool pprof`. */
const char *named_stacks_name_of_file(const char *path, char scratch[PROFILE_STRING_MAX + 1]);

static inline const uint32_t *named_stacks_row(const struct named_stacks *stacks, size_t row,
					       size_t *ret_depth)
{
	*ret_depth = intern_key_size(&stacks->rows, row) / sizeof(uint32_t);
	return intern_key(&stacks->rows, row);
}
