/* Java frames in a HotSpot VM, by the tables of its own structures that it exports for debuggers. */
#pragma once

#include "ptop/runtimes/runtime.h"

extern const struct runtime hotspot_runtime;
