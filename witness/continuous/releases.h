/* The releases that run on this host, and whether each has been captured. They are kept over a restart. */
#pragma once

#include "common/protocol.h"

#define RELEASE_TEXT_SIZE (RELEASE_LABEL_MAX + 1)

/* One version of one executable. */
struct release {
	char workload[PROTOCOL_NAME_SIZE], env[RELEASE_TEXT_SIZE];
	char version[RELEASE_TEXT_SIZE], build_id[RELEASE_TEXT_SIZE];
	char label[RELEASE_TEXT_SIZE]; /* the version that its capture goes by */
	bool is_captured;

	/* These are not stored. */
	uint32_t pid; /* of a replica that has lately run it, or 0 */
	uint32_t failures;
	uint64_t seen_ns, due_ns;
};

/* A zeroed one is empty. */
struct releases {
	vec_of(struct release) all;
	bool has_changed; /* since it was saved */
};

/* A missing file is an empty one. */
int releases_load(struct releases *releases, const char *path, struct error *error);
int releases_save(struct releases *releases, const char *path, struct error *error);

/* Takes note of a replica that runs now. Its env has been filled in. */
int releases_see(struct releases *releases, const struct replica_report *replica, uint64_t now_ns);

/* Forgets those that another has outlived by that long, so that going back to one is a deploy again. */
void releases_forget_replaced(struct releases *releases, uint64_t span_ns);

/* The one that is the same release, or NULL. */
struct release *releases_find(struct releases *releases, const struct release *wanted);
