/* The allowlist, read only from where the caller cannot have written it. */
#pragma once

#include "common/allowlist.h"

static inline bool caller_is_root(void)
{
	return getuid() == 0;
}

/* For any caller but root, `path` must resolve to a file under /etc that the caller cannot change. */
int policy_check_place(const char *path, const char *resolved, struct error *error);

/* Reads a list whose place passes that check. */
int policy_load(const char *path, struct allowlist **ret, struct error *error);
