/* Whether the captures of the new version, each on its own, bear a finding out. */
#pragma once

#include "witness/diff/inquest.h"

struct votes {
	size_t shown, denied;
};

/* One head's say on a change of size `found`. A head too short to show it has none. */
static inline void votes_cast(struct votes *votes, double found, double seen, double deviation)
{
	if (seen / found >= 1.0 / 3 && fabs(seen) >= Z_SUPPORT * deviation)
		votes->shown++;
	else if (seen / found < 0.5 && fabs(found - seen) >= Z_SUPPORT * deviation)
		votes->denied++;
}

static inline enum standing votes_standing(struct votes votes)
{
	if (votes.denied && votes.denied >= votes.shown)
		return STANDING_WITHDRAWN;
	return votes.shown >= 2 ? STANDING_CONFIRMED : STANDING_UNCONFIRMED;
}
