/* CPython 3.9 to 3.14. */
#pragma once

#include "ptop/runtimes/runtime.h"

extern const struct runtime python_runtime;
