/* Answers FIND: whether a capture would have a target. It only reads /proc, and loads no probe. */
#pragma once

#include "common/protocol.h"

int find_run(const struct capture_request *request, struct error *error);
