/*
 * Compares a spooled capture with the hub's baseline, in a child process. So a baseline that is huge or
 * hostile costs one diff and not the agent, and all of the memory goes back afterwards.
 */
#pragma once

#include "common/error.h"
#include "common/reader.h"
#include "common/vec.h"

/*
 * Reads two bundles, and puts the result with its diff in the empty `out` and the verdict in `words`. On
 * failure `words` has the reason, and -ECANCELED means that `stop_fd` became readable.
 */
int appraisal_run(struct reader result, struct reader baseline, int stop_fd, struct buffer *out,
		  struct error *words);
