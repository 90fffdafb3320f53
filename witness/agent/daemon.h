/* `witness run`, from its boot to its stop. It logs its events, and leaves only a fatal one to the caller. */
#pragma once

#include "common/error.h"

/* Returns 0 after SIGTERM or SIGINT. */
int daemon_run(struct error *error);
