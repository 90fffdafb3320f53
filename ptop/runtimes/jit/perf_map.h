/* A perf map has a line for each piece of code: its start and size in hex, and its name. */
#pragma once

#include "common/reader.h"
#include "ptop/runtimes/jit/code_map.h"

/* Takes the whole lines, and leaves `in` at the rest. A line of another form is skipped. */
int perf_map_read(struct reader *in, struct code_time written, struct code_map *map);
