/* The profile store: one SQLite file, one thread that writes it, and any number that read. */
#pragma once

#include "witness/series/upload.h"

#define STORE_FREE_BYTES_MIN (64 * MIB) /* uploads are refused before the disk is full */

struct series_store;

struct series_counts {
	uint64_t uploads, commits;
};

int series_store_open(const char *directory, struct series_store **ret, struct error *error);
/* No call may be under way. */
void series_store_close(struct series_store *store);
DEFINE_RELEASE(struct series_store *, series_store_close)

const char *series_store_directory(const struct series_store *store);
struct series_counts series_store_counts(struct series_store *store);

/*
 * Stores all of the uploads or none, and returns once they are on the disk. Threads that wait here share one
 * commit. -EDQUOT at one of the tenant's limits, and -EAGAIN when the disk is nearly full.
 */
int series_store_add(struct series_store *store, const char *tenant, struct upload *uploads, size_t count,
		     struct error *error);

/* Queries take turns, so that their memory is bounded and no short one waits for a long one. */
enum series_lane {
	LANE_HEADS,
	LANE_SAMPLES,
	LANE_LARGE_RESULTS, /* entered before LANE_SAMPLES */
	LANE_COUNT,
};

void series_store_enter(struct series_store *store, enum series_lane lane);
void series_store_leave(struct series_store *store, enum series_lane lane);
