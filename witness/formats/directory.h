/* Folders that witness writes to. */
#pragma once

#include <sys/stat.h>

#include "common/error.h"

/* Whether this user could create `path`, parents included, or write in it. Changes nothing. */
int directory_check_writable(const char *path, struct error *error);

/* Creates what is missing of `path`, parents included. */
int directory_make(const char *path, mode_t mode, struct error *error);
