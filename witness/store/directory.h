/* Folders that witness writes to. */
#pragma once

#include "common/error.h"

/* Whether this user could create `path`, parents included, or write in it. Changes nothing. */
int directory_check_writable(const char *path, struct error *error);

/* Creates what is missing of `path`, for this user alone. */
int directory_make_private(const char *path, struct error *error);
