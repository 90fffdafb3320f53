/* A private folder that one process at a time keeps files in, each of them whole or absent. */
#pragma once

#include <sys/uio.h>

#include "common/base.h"
#include "common/error.h"

struct folder {
	char *path;
	int fd, lock_fd;
};

#define FOLDER_UNSET ((struct folder){ .fd = -1, .lock_fd = -1 })

/*
 * Creates it as needed. Returns -EPERM when it is not this user's alone, and -EBUSY when another process has
 * it. Close it whatever the result.
 */
int folder_open(struct folder *folder, const char *path, struct error *error);
void folder_close(struct folder *folder);

/* Creates or replaces a file with mode 0600, so that it survives a power cut. One thread at a time. */
int folder_write(const struct folder *folder, const char *name, const struct iovec *parts, size_t count,
		 struct error *error);
