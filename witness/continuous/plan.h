/* Which workloads share a ptop: all that want the same rate and the same axes. */
#pragma once

#include "common/protocol.h"
#include "witness/continuous/config.h"

struct plan {
	vec_of(struct watch_request) requests;
};

/* While `is_sampling` is false, only the entries that ask for a capture on deploy are watched. */
int plan_make(struct plan *plan, const struct allowlist *list, const char *list_path,
	      const struct pacing *pacing, bool is_sampling);

/* Moves half of the request's workloads to `other`. Returns false if it has just one. */
bool plan_split(struct watch_request *request, struct watch_request *other);

/* Its workloads, for a message: "a, b, c". */
struct error plan_describe(const struct watch_request *request);
