/*
 * One of the two lists in which Go's runtime counts its samples: a bucket for each stack and size. The
 * runtime adds buckets at the head, never frees one, and changes nothing in one but its counters.
 */
#pragma once

#include "common/vec.h"
#include "ptop/runtimes/memory.h"

#define GO_BUCKETS_MAX (256 * 1024)
#define GO_DEPTH_MAX 1032 /* the most that GODEBUG=profstackdepth allows */

enum go_profile {
	GO_HEAP,
	GO_MUTEX,
	GO_PROFILE_COUNT,
};

struct go_bucket {
	uint64_t address, size;
	uint32_t depth;
	uint32_t stack;		/* the caller's, and 0 at first */
	uint64_t events, ticks; /* so far: sampled allocations, or contentions and their delay */
	/* The rest count sampled blocks. */
	uint64_t before_window;
	uint64_t judged, live; /* by the last collection that the runtime has published */
	uint64_t old_live_max; /* at most so many from before the window are among the live */
};

struct go_buckets {
	enum go_profile profile;
	uint64_t head;
	vec_of(struct go_bucket) all;
};

/* Hears what a bucket has gained. It may read from the same memory. */
typedef int go_gain_function(void *context, struct go_bucket *bucket, uint64_t events, uint64_t ticks);

/*
 * Reads the list whose head is stored at `variable`. Without `on_gain`, this reading opens the window.
 * Returns -EBADMSG for what is not such a list, -E2BIG for one that is too long, or fails as memory_read().
 */
int go_buckets_read(struct go_buckets *buckets, struct memory *memory, uint64_t variable,
		    go_gain_function *on_gain, void *context);

/* Copies its `depth` return addresses, leaf first. */
int go_bucket_stack(const struct go_bucket *bucket, struct memory *memory, uint64_t pcs[GO_DEPTH_MAX]);

/* The runtime does not say which blocks it freed, so these are the ones that must be from the window. */
static inline uint64_t go_bucket_survivors(const struct go_bucket *bucket)
{
	return bucket->live > bucket->old_live_max ? bucket->live - bucket->old_live_max : 0;
}
