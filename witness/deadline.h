/* Waiting that ends in time. */
#pragma once

#include <poll.h>

#include "common/base.h"

/* poll() until a time on CLOCK_MONOTONIC. Returns 0, or -ETIMEDOUT when nothing is ready by then. */
int poll_until(struct pollfd *fds, size_t count, uint64_t deadline_ns);
