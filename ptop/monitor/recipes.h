/* A recipe comes from the worker, which a target may have taken over. */
#pragma once

#include "bpf/record.h"
#include "common/base.h"

/* Whether following it reads only user memory, within the limits of bpf/record.h, and fills each link. */
bool recipe_is_sound(const struct recipe *recipe);
