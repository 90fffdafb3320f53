/* The pprof labels of the goroutine that a thread works for. */
#pragma once

#include "ptop/runtimes/runtime.h"

extern const struct runtime go_labels_runtime;
