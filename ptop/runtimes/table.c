#include "ptop/runtimes/python/python.h"

const struct runtime *const runtime_table[] = {
	&python_runtime,
	NULL,
};
