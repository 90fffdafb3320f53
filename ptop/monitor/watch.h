/* Continuous mode: one window after another, for every replica of some workloads, until witness says stop. */
#pragma once

#include "ptop/monitor/child.h"

int watch_run(const struct watch_request *request, struct child *worker, struct error *error);
