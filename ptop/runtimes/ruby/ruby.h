/* Ruby 3.0 to 3.4. */
#pragma once

#include "ptop/runtimes/runtime.h"

extern const struct runtime ruby_runtime;
