/* The wall-clock view: where threads were, running or not. */
#pragma once

#include "witness/formats/capture.h"

#define WALL_AXIS "wall"

/*
 * Adds the sum of cpu and offcpu to the capture's profiles, unless it has a wall axis of its own. `meta` is
 * left as it is. Returns -ENOENT, with the reason, when either is missing.
 */
int wall_add(struct capture *capture, struct error *error);
