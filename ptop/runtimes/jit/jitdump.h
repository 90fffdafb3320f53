/* A jitdump has a header, and then a timed record for each piece of code that is loaded or moved. */
#pragma once

#include "common/reader.h"
#include "ptop/runtimes/jit/code_map.h"

#define JITDUMP_MAGIC 0x4a695444

/* What is carried from one record to the next. It starts zeroed. */
struct jitdump {
	bool has_header, counts_cycles;
	bool has_exact_lines;	/* their addresses are not shifted for perf's sake */
	struct code with_lines; /* the lines that await their code */
};

/* Takes the whole records, and leaves `in` at the rest. Returns -EBADMSG when it cannot go on. */
int jitdump_read(struct jitdump *dump, struct reader *in, struct code_time written, struct code_map *map);
