/* The bodies that carry captures: a baseline from the hub, and a result from the agent. */
#pragma once

#include "witness/store/baseline.h"

#define BUNDLE_CONTENT_TYPE "application/vnd.witness.bundle"
#define BUNDLE_RESULT_MAX (32 * MIB)
#define BUNDLE_BASELINE_MAX (128 * MIB)

enum outcome_status {
	OUTCOME_PUSHED,
	OUTCOME_NOTHING_TO_PUSH, /* the target did nothing measurable */
	OUTCOME_FAILED,
	OUTCOME_COUNT,
};

extern const char *const outcome_names[OUTCOME_COUNT];

struct result {
	enum outcome_status status;
	struct error reason; /* when pushed: empty, or why there is no diff although there is a baseline */
	struct capture *capture; /* there is one exactly when it is pushed; ready for history_add() */
	struct history_entry entry;
};

void result_release(struct result *result);

/* These append to `out`. Of an axis they use only `name` and `pprof`. */
int bundle_write_result(const struct result *result, struct buffer *out);
int bundle_write_baseline(const struct baseline *baseline, struct buffer *out);

/* Appends a copy of a pushed result that has no diff, with this as the reason. It decodes no profile. */
int bundle_excuse_result(const void *bytes, size_t size, const struct error *reason, struct buffer *out);

/*
 * These fill in a zeroed struct, which is released whatever they return. A capture that is read has its
 * "workload", "version", "env" and "kind", but only the caller can tell whether they are the right ones.
 */
int bundle_read_result(const void *bytes, size_t size, struct result *result, struct error *error);
int bundle_read_baseline(const void *bytes, size_t size, struct baseline *baseline, struct error *error);
