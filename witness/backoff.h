/* Waits between attempts that grow, and that differ between agents, so that a fleet does not return at once.
 */
#pragma once

#include <sodium.h>

#include "common/base.h"

#define BACKOFF_FIRST_MS 250
#define BACKOFF_LAST_MS 20000

/* Start `*ceiling_ms` at 0, and set it to 0 again after a success. */
static inline uint64_t backoff_next_ns(uint32_t *ceiling_ms)
{
	*ceiling_ms = MIN(MAX(2 * *ceiling_ms, BACKOFF_FIRST_MS), BACKOFF_LAST_MS);
	return (*ceiling_ms - randombytes_uniform(*ceiling_ms / 2)) * NS_PER_MS;
}
