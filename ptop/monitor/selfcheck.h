/* Whether a capture can work here, and if not, why. */
#pragma once

#include "ptop/monitor/child.h"

/* Fails with the first capability or kernel feature that is missing. Loads nothing. */
int selfcheck_require(struct error *error);

/* Answers CHECK: tries everything that a capture does, on no process, and reports on each part. */
int selfcheck_run(struct child *worker, struct error *error);
