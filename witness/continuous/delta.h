/* What a cumulative profile has gained between two readings. */
#pragma once

#include "common/profile.h"

/*
 * Takes the first `type_count` sample types. Returns -ESTALE when any count has fallen or the types differ,
 * as they do once the process has restarted.
 */
int delta_between(const struct profile *earlier, const struct profile *later, size_t type_count,
		  struct profile **ret);
