/* The stack traces of one JFR chunk as locations of one profile, each converted once. */
#pragma once

#include "common/profile.h"
#include "witness/formats/jfr_chunk.h"

struct jfr_method {
	uint32_t mapping, function;
};

/* A zeroed one is empty. */
struct jfr_stacks {
	struct intern method_places, stack_places;
	vec_of(struct jfr_method) methods;
	vec_of(uint32_t) samples; /* the profile's, by stack */
	vec_of(uint32_t) locations;
	struct buffer class_name, method_name;
};

/* The id of the sample with that stack trace, which is added if need be. Check the chunk for a fault. */
int jfr_stacks_find_sample(struct jfr_stacks *stacks, struct jfr_chunk *chunk, struct jfr_value trace,
			   struct profile *profile);

/* Leaves it empty and usable. */
void jfr_stacks_free(struct jfr_stacks *stacks);
