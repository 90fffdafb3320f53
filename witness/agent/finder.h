/* Whether a workload runs here. Only ptop can tell, and for this it loads no probe and disturbs no process.
 */
#pragma once

#include "common/protocol.h"

/* Returns 1 or 0. Twins are an error. Gives up once `stop_fd` is readable. */
int finder_ask(const char *ptop_path, const struct capture_request *request, int stop_fd,
	       struct error *error);
