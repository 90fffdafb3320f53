/* The admin commands. They work on the data folder, whether or not the hub is running. */
#pragma once

#include "witness/cli/hub_options.h"

/* Runs the one that the words name, and returns an exit status. */
int hub_admin_run(const struct hub_options *options);
