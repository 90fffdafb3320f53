/* Makes one axis's profile from the ledger. */
#pragma once

#include "common/profile.h"
#include "ptop/channel.h"
#include "ptop/worker/ledger.h"
#include "ptop/worker/naming.h"

/* Puts the axis's own count of samples in place of its probes', and may lower its state. `program` may be
 * NULL. */
int axis_profile_build(const struct ledger *ledger, const struct names *names, const struct binary *program,
		       const struct window_totals *window, struct axis_report *report, struct profile **ret);
