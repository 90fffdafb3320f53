/* PHP 8. */
#pragma once

#include "ptop/runtimes/runtime.h"

extern const struct runtime php_runtime;
