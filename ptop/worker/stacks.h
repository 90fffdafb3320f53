/* Unwinds snapshots, and numbers the distinct stacks. A stack's bytes go no further than this. */
#pragma once

#include "ptop/unwind/snapshot.h"
#include "ptop/worker/labelling.h"
#include "ptop/worker/sites.h"
#include "ptop/worker/spaces.h"

#define EMPTY_STACK 0

/* Each stack is a list of sites, leaf first. */
struct stacks {
	struct sites *sites;
	struct intern all;
	struct labelling labelling;
};

struct stack_pair {
	uint32_t kernel, user; /* either may be empty */
	uint32_t labels;       /* those that a runtime gave, which are numbered as stacks are */
};

/* `space` is NULL for a process of which nothing is known. */
int stacks_add(struct stacks *stacks, const struct snapshot *snapshot, const struct space *space,
	       struct stack_pair *ret);

/* The number of a stack that is known by its sites. */
int stacks_add_sites(struct stacks *stacks, const uint32_t *sites, size_t depth);

const uint32_t *stacks_get(const struct stacks *stacks, uint32_t id, size_t *ret_depth);

bool stacks_is_truncated(const struct stacks *stacks, uint32_t id);

/* Keys and values by turns, each with its NUL. */
const char *stacks_labels(const struct stacks *stacks, uint32_t id, size_t *ret_size);

/* Each window numbers its stacks afresh. This renumbers one that is still needed, from the table before. */
int stacks_carry(struct stacks *stacks, const struct intern *earlier, uint32_t *id);
