/* Looks through the files that members map for an allocator to probe, and for Go's runtime. */
#pragma once

#include "ptop/channel.h"
#include "ptop/worker/binaries.h"

/* Whether a library of that path is worth searching. An executable always is. */
bool survey_may_hold_allocator(const char *path);

/* Returns false when the file has no allocator. */
bool survey_allocator(const struct binary *binary, struct allocator *ret);
