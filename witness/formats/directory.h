/* Folders that witness writes to. */
#pragma once

#include <limits.h>
#include <stddef.h>
#include <sys/stat.h>

#include "common/error.h"

/* Joins the first {base, suffix} whose base is set. -ENOENT when none is, or -ENAMETOOLONG. */
int directory_choose(const char *const (*places)[2], size_t count, char path[PATH_MAX]);

/* Whether this user could create `path`, parents included, or write in it. Changes nothing. */
int directory_check_writable(const char *path, struct error *error);

/* Creates what is missing of `path`, parents included. */
int directory_make(const char *path, mode_t mode, struct error *error);
