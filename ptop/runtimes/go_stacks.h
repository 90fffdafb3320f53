/* Turns the runtime's lists of return addresses into stacks of sites. */
#pragma once

#include "ptop/runtimes/go_buckets.h"
#include "ptop/worker/stacks.h"

/* What Go's table says of a site. */
struct go_site {
	bool is_known, is_runtime, is_root;
	int32_t to_inliner; /* the distance to the place that stands for the call inlined here, or 0 */
};

struct go_stacks {
	struct stacks *stacks;
	vec_of(struct go_site) sites; /* by the site's number */
};

struct go_code_map {
	struct region text;	   /* outlasts the process's space */
	const struct space *space; /* for plugins and C; may be NULL */
};

/* The stack's number, or -ENOMEM. As in Go's pprof, an allocation's stack ends where the runtime was called.
 */
int go_stacks_add(struct go_stacks *go, const struct go_code_map *map, enum go_profile profile,
		  const uint64_t *pcs, size_t depth);
