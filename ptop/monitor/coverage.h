/* How far each probe and each axis can be believed, for the window that governor_turn() has ended. */
#pragma once

#include "ptop/monitor/governor.h"

/* Returns false for a probe that was not needed. */
bool coverage_of_probe(const struct governor *governor, enum probe_id id, struct part_report *ret);

/* `forks` is how many processes the target started. The counts are those of the axis's probes, which may
 * serve others too. */
struct axis_report coverage_of_axis(const struct governor *governor, enum axis axis, uint64_t duration_ns,
				    size_t forks);
