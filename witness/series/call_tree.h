/* Call paths with what each costs by itself, in one or more columns. A parent comes before its children. */
#pragma once

#include "common/profile.h"
#include "witness/series/id_table.h"

#define CALL_TREE_ROOT 0
#define CALL_TREE_NODES_MAX (1 << 19) /* after pruning */
#define FRAME_OTHER "other"	      /* stands for the calls that were pruned */

/* What tells two frames apart. Below DETAIL_LINES, an inlined call is a frame of its own. */
enum frame_detail {
	DETAIL_NAMES,
	DETAIL_FUNCTIONS, /* with their files and mappings */
	DETAIL_LINES,
};

struct call_node {
	uint32_t parent, frame;
};

struct call_tree {
	enum frame_detail detail;
	size_t columns;
	struct profile *frames; /* a frame is one of its locations; it also keeps times and the period */
	vec_of(struct call_node) nodes;
	vec_of(int64_t) values; /* by node, then column; none is negative */
	int64_t totals[PROFILE_TYPES_MAX];
	uint64_t uploads;
	struct id_table children;
};

/* Starts a zeroed tree. Free it even if this fails. */
int call_tree_start(struct call_tree *tree, enum frame_detail detail, size_t columns);
void call_tree_free(struct call_tree *tree);
#define auto_call_tree auto_release(call_tree_free)

/* The node for that call, which is added if need be. */
int call_tree_child(struct call_tree *tree, uint32_t parent, uint32_t frame);

/* Like `values`, with the callees' added. Free it. NULL without memory. */
int64_t *call_tree_inclusive(const struct call_tree *tree);

/* Keeps the heaviest `max_nodes`, and sums the rest under FRAME_OTHER, so that totals stay exact. */
int call_tree_prune(struct call_tree *tree, size_t max_nodes);

/* Prunes a tree that has grown too large to go on with, and renumbers its frames, dropping unused ones. */
int call_tree_bound(struct call_tree *tree);

/* Adds a sample to `frames`, which needs a type for each column, for every node that has a value. */
int call_tree_make_samples(struct call_tree *tree);
