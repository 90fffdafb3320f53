/* Another tool's file as a capture. */
#pragma once

#include "witness/formats/capture.h"

#define IMPORT_SIZE_MAX (256 * MIB) /* as stored, and once unpacked */

/* Reads pprof, folded text or JFR, gzipped or not, told apart by content. The message omits `source`. */
int import_bytes(const char *source, const void *bytes, size_t size, struct capture **ret,
		 struct error *error);

/* The same for a profile in memory, which it owns from here on, even if this fails. */
int import_profile(const char *source, struct profile *profile, struct capture **ret, struct error *error);
