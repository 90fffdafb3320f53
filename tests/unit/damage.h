/* Checks that hold for every format of input. Both are given a sound file. */
#pragma once

#include "common/vec.h"

void assert_refuses_every_cut(const struct buffer *file);

/* With a few bytes changed at random, the file is either refused with a message or can be reported on. */
void assert_survives_damage(const struct buffer *file);
