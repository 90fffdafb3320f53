/* Finds the runtime's variables from the code that uses them, so that a stripped program will do. */
#pragma once

#include "ptop/runtimes/go_buckets.h"
#include "ptop/worker/binaries.h"
#include "ptop/worker/spaces.h"

/* Addresses in the process. */
struct go_layout {
	uint64_t lists[GO_PROFILE_COUNT]; /* mbuckets and xbuckets */
	uint64_t rates[GO_PROFILE_COUNT]; /* MemProfileRate and mutexprofilerate */
	bool scales_contention;		  /* since Go 1.20, a sampled contention is counted `rate` times */
};

/* `text` is where the process maps the program's code. Returns -EBADMSG unless the code is as expected. */
int go_layout_find(const struct binary *program, const struct region *text, struct go_layout *ret);
