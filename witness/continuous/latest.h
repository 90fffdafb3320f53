/* The newest profile of each series, for the local port. A zeroed one is empty. It has no lock of its own. */
#pragma once

#include "common/json_text.h"

struct latest_profile {
	json_t *labels;
	const char *axis;
	struct buffer pprof;
	uint64_t expires_ns;
};

struct latest {
	vec_of(struct latest_profile) all;
};

void latest_free(struct latest *latest);

/* `axis` is never freed. A series that gets no newer profile within `lifetime_ns` is forgotten. */
int latest_put(struct latest *latest, json_t *labels, const char *axis, const struct buffer *pprof,
	       uint64_t lifetime_ns);

/* An array of {"axis", "labels"}, or NULL. */
json_t *latest_list(struct latest *latest);

/* Appends the sum of that axis over the series that have all the `wanted` labels. -ENOENT if there is none.
 */
int latest_merge(struct latest *latest, const char *axis, const json_t *wanted, struct buffer *out,
		 struct error *error);
