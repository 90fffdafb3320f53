/* JavaScript frames in Node.js, by the description of its own objects that V8 exports for debuggers. */
#pragma once

#include "ptop/runtimes/runtime.h"

extern const struct runtime v8_runtime;
