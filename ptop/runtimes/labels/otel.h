/* The span that an OpenTelemetry SDK says a thread is in. */
#pragma once

#include "ptop/runtimes/runtime.h"

extern const struct runtime otel_runtime;
