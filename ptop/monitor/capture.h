/* One capture, from the request to the end frame. */
#pragma once

#include "ptop/monitor/child.h"

int capture_run(const struct capture_request *request, struct child *worker, struct error *error);
