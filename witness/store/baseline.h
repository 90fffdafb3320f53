/* All that a new capture is compared with. */
#pragma once

#include "witness/store/history.h"

struct baseline {
	struct history_entry entry;  /* with no diff. The pools are empty if it is empty or mislabelled. */
	struct history_pool base;    /* the captures of the prior version */
	struct history_pool earlier; /* those of the new capture's own version */
};

/*
 * Fills in a zeroed baseline for a capture that is not yet in the history. Of the capture it reads only
 * `meta`: "workload", "env", "version", "kind", and "identity" in "target". Release it whatever the result.
 */
int baseline_load(struct history *history, const struct capture *capture, struct baseline *baseline,
		  struct error *error);
void baseline_release(struct baseline *baseline);
