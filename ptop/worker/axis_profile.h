/* Makes one axis's profile from the ledger. */
#pragma once

#include "common/profile.h"
#include "ptop/channel.h"
#include "ptop/worker/ledger.h"

/* Every site, named once for all the axes. */
struct named_sites {
	const struct profile *profile;
	const uint32_t *locations; /* by site */
};

/* Puts the axis's own count of samples in place of its probes', and may lower its state. */
int axis_profile_build(const struct ledger *ledger, const struct named_sites *names,
		       const struct window_totals *window, struct axis_report *report, struct profile **ret);
