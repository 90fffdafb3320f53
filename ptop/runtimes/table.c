#include "ptop/runtimes/hotspot/hotspot.h"
#include "ptop/runtimes/labels/go_labels.h"
#include "ptop/runtimes/labels/otel.h"
#include "ptop/runtimes/php/php.h"
#include "ptop/runtimes/python/python.h"
#include "ptop/runtimes/ruby/ruby.h"
#include "ptop/runtimes/v8/v8.h"

const struct runtime *const runtime_table[] = {
	&python_runtime, &ruby_runtime,	     &php_runtime,  &hotspot_runtime,
	&v8_runtime,	 &go_labels_runtime, &otel_runtime, NULL,
};
