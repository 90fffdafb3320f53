/* Turns sites into a profile's locations, one module at a time. A site is named once, and keeps its name. */
#pragma once

#include "common/profile.h"
#include "ptop/worker/sites.h"

#define NO_LOCATION UINT32_MAX /* for a site that is left out of its stacks */

/* A zeroed one is empty. */
struct names {
	struct profile *profile;
	vec_of(uint32_t) locations; /* by site */
	vec_of(uint32_t) brief;	    /* sites that have only their symbol so far */
};

/* Names the sites that are new. A module that cannot be read costs only its own names, and `note` is told
 * why. */
int naming_run(struct names *names, struct sites *sites,
	       void (*note)(void *context, const struct error *text), void *context);

/* The id of the binary's mapping in `profile`. */
int naming_add_mapping(struct profile *profile, const struct binary *binary);
