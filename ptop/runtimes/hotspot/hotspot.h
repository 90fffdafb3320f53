/* Java frames in a HotSpot VM, by the tables of its own structures that it exports for debuggers. */
#pragma once

#include "ptop/runtimes/runtime.h"

#define HOTSPOT_LIBRARY "libjvm.so"

extern const struct runtime hotspot_runtime;
