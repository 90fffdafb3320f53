/* What each function costs, in one sample type of one profile. */
#pragma once

#include "witness/formats/batches.h"
#include "witness/formats/named_stacks.h"

struct function_cost {
	const char *name;
	int64_t self, total;
	uint32_t id; /* of its name in `stacks` */
};

struct ranking {
	const char *type, *unit;
	struct named_stacks stacks;
	vec_of(struct function_cost) functions; /* by self cost */
	int64_t total, without_stack;
	struct batches batches;
	struct batches *function_batches; /* by id; NULL unless the profile is split into batches */
};

/* Start from a zeroed ranking. Fails as profile_add_sample() does. */
int ranking_build(struct ranking *ranking, const struct profile *profile, size_t type);
void ranking_free(struct ranking *ranking);

int64_t ranking_row_value(const struct ranking *ranking, size_t row);

/* Of a function's total cost. All zero, like `batches`, when the profile has none. */
const struct batches *ranking_batches(const struct ranking *ranking, const struct function_cost *cost);
