/* Telling AppArmor's denials from other failures, and naming their mend. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "common/error.h"

bool apparmor_confines_ptop(void);

/* Explains an EACCES from looking into a process with every capability raised. Returns -EPERM. */
int apparmor_explain_denial(pid_t pid, struct error *error);

/* Fails when ptop can see the host's processes, but its profile forbids reading them. */
int apparmor_check_host(struct error *error);
