/* The unprivileged half of ptop: it unwinds samples, names their frames and writes the profile. */
#pragma once

#include "common/error.h"

/* Runs in a process of its own that has no capabilities. `socket` leads to the monitor. */
int worker_main(int socket, struct error *error);
