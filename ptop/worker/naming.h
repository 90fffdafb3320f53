/* Turns sites into a profile's locations, one module at a time. */
#pragma once

#include "common/profile.h"
#include "ptop/worker/sites.h"

#define NO_LOCATION UINT32_MAX /* for a site that is left out of its stacks */

/*
 * Fills `locations`, which has an item for each site. A module that cannot be read costs only its own names,
 * and `note` is told why. No site can be added afterwards.
 */
int naming_run(struct sites *sites, struct profile *profile, uint32_t *locations,
	       void (*note)(void *context, const struct error *text), void *context);
