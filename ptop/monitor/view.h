/* The file system as a target sees it. ptop's own right to read anything is never lent to it. */
#pragma once

#include "ptop/monitor/process.h"

struct view {
	int root_fd;
	struct credentials credentials;
};

/* From a live thread's folder. The view outlives the process. */
int view_open(int thread_fd, struct view *ret);
void view_close(struct view *view);
bool view_equals(const struct view *a, const struct view *b);

/* The part of a path from /proc/PID/maps that lies inside the view's root. */
const char *view_inner_path(const struct view *view, const char *path);

/* The caller chooses every file that its own process maps or names, so the kernel must judge each of those.
 */
uint64_t view_withheld_capabilities(const struct view *view);

/* Appends a regular file that the target could itself read. Returns -EFBIG past `limit` bytes. */
int view_read_file(const struct view *view, const char *path, size_t limit, struct buffer *out);

/*
 * Opens a file that the target has written. Returns -ENODATA for a symbolic link or anything else that is not
 * a regular file, -EPERM for another user's, and -EMLINK for one that has a second name.
 */
int view_open_owned(const struct view *view, const char *path, struct stat *ret);

/* Opens an ELF file that the target could itself read. Links and .. stay inside its root. */
int view_open_elf(const struct view *view, const char *path);

/* Opens for reading what an O_PATH descriptor refers to. Returns -ENOEXEC unless that is a regular ELF file.
 */
int reopen_elf(int path_fd);
