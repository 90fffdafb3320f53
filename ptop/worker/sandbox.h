/* The worker parses what the target wrote, and shares a uid with the agent's key, so it may do almost
 * nothing. */
#pragma once

#define SANDBOX_HEAP_MAX (1024 * 1024 * 1024)

/* From here on, only descriptors already held or later received can be used. Other calls fail with EACCES. */
int sandbox_enter(void);
