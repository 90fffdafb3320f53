/* Where a capture goes: a folder, the history, a URL. One that fails does not keep it from the others. */
#pragma once

#include "witness/agent/collector.h"
#include "witness/export/push.h"
#include "witness/store/history.h"

/* Each may be NULL. Open and check them before capturing, so that a mistake costs no window. */
struct sinks {
	const char *out_dir;
	struct history *history;
	struct remote *push;
};

struct delivery {
	json_t *result; /* capture.json plus "baseline" and "diff"; NULL only without memory */
	struct error failures[4];
	size_t failure_count;
};

/* A flawed capture stays out of the history, which counts as a failure. A readable `stop_fd` ends the push.
 */
void delivery_run(struct delivery *delivery, const struct sinks *sinks, const struct collected *collected,
		  int stop_fd);
void delivery_release(struct delivery *delivery);
