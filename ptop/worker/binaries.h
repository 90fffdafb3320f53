/* The files that the monitor has handed over. Each is parsed when a sample first lands in it. */
#pragma once

#include <sys/stat.h>

#include "common/vec.h"
#include "ptop/unwind/rulebook.h"

struct binaries;

struct binary {
	struct binaries *owner;
	uint32_t file;
	char *path;
	int fd; /* -1 when the monitor could not open it */
	struct stat as_received;
	struct side_files side_files;
	bool was_loaded, was_surveyed;
	struct module *module; /* NULL when it is unusable, and `problem` says why */
	char *problem;
	struct rulebook rules;
	uint32_t runtimes_sought, runtimes_found; /* a bit for each in the table */
	uint64_t samples_as_program;
	uint64_t detail_due_ns; /* when its DWARF may be read again */
};

struct binaries {
	vec_of(struct binary *) files;
	struct binary *vdso;
	/* Asks the monitor for a path in the root that `file` came from. */
	int (*open_side_file)(void *context, uint32_t file, const char *path);
	void *context;
};

void binaries_free(struct binaries *binaries);

/* Takes `fd`, which may be -1, and gives the file the next number. */
int binaries_add(struct binaries *binaries, const char *path, int fd);

/* NULL for FILE_ANONYMOUS, or without memory. Its module has been loaded, if it can be. */
struct binary *binaries_get(struct binaries *binaries, uint32_t file);

/* Whether the file has been written to since the monitor opened it, so that it no longer is what ran. */
bool binary_has_changed(const struct binary *binary);
