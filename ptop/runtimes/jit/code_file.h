/* Follows a perf map or a jitdump while its process writes it. */
#pragma once

#include "ptop/runtimes/jit/jitdump.h"

struct code_file {
	int fd;
	struct code_map map;
	uint64_t read_ns; /* all that was written before then is in the map */
	uint64_t size, offset;
	uint8_t last_bytes[32]; /* those before the offset, by which a file that was written afresh is known
				 */
	size_t last_count, charged_bytes;
	bool is_jitdump;
	struct jitdump dump;
};

/*
 * Reads what is new. Returns -EFBIG past a limit and -EBADMSG for a damaged file. The map is then of no more
 * use, since code may be replaced without its knowing.
 */
int code_file_update(struct code_file *file);

void code_file_close(struct code_file *file);
