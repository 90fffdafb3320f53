/* Tells a wait for a contended lock from an idle one. To the kernel both are a futex, so it takes the names.
 */
#pragma once

#include "common/profile.h"

enum wait_kind {
	WAIT_IDLE,
	WAIT_LOCK,
	WAIT_UNKNOWN, /* on a futex of its own, in code that has no names */
};

/* Each part is a list of locations, leaf first. */
enum wait_kind locks_classify(const struct profile *profile, const uint32_t *kernel, size_t kernel_depth,
			      const uint32_t *user, size_t user_depth);
