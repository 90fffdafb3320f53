/* Names for code in no file, from the perf map or jitdump that its process writes. */
#pragma once

#include "ptop/runtimes/runtime.h"

extern const struct runtime jit_runtime;
