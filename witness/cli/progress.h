/* Tells on stderr how a capture is going. A terminal also gets a line that is redrawn. */
#pragma once

#include "witness/agent/collector.h"

struct progress {
	const struct capture_request *request;
	bool redraws, is_drawn;
};

/* `progress` must outlive the observer. */
struct collector_observer progress_start(struct progress *progress, const struct capture_request *request);
void progress_erase(struct progress *progress);
