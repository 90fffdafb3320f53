/* A file that is written beside its place and then moved there, so that a failure spoils nothing. */
#pragma once

#include "common/base.h"
#include "common/error.h"

/* A zeroed one is empty. */
struct staged_file {
	char *path, *temporary;
};

int staged_file_write(struct staged_file *file, const char *path, const void *bytes, size_t size,
		      struct error *error);
int staged_file_commit(struct staged_file *file, struct error *error);

/* Removes what was not committed. */
void staged_file_free(struct staged_file *file);
