/* Says how much of the target the Go runtime's records cover. */
#pragma once

#include "ptop/runtimes/go_records.h"

/* Amends the monitor's reports, which speak of the probes alone. The window must be closed. */
void go_coverage_judge(const struct go_records *go, struct axis_report reports[AXIS_COUNT]);
