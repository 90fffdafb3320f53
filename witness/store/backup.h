/* Copies of SQLite files that are in use. */
#pragma once

#include "common/error.h"

/*
 * Copies each *.db in `from`, as it is at one moment, into `to`, which must be empty or absent. A failure
 * leaves no copy behind.
 */
int backup_databases(const char *from, const char *to, struct error *error);
