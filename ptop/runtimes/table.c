#include "ptop/runtimes/hotspot/hotspot.h"
#include "ptop/runtimes/python/python.h"

const struct runtime *const runtime_table[] = {
	&python_runtime,
	&hotspot_runtime,
	NULL,
};
