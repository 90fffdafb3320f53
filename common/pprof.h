/* Profiles to and from pprof's wire format. */
#pragma once

#include "common/error.h"
#include "common/profile.h"

#define PPROF_SIZE_MAX (256 * MIB) /* once unpacked */

/* Appends the profile to `out` as gzipped pprof. */
int pprof_encode(const struct profile *profile, struct buffer *out);

/* The same without gzip. `out` must be empty. */
int pprof_encode_plain(const struct profile *profile, struct buffer *out);

/* Reads pprof, gzipped or not. The message names the fault but not the file. */
int pprof_decode(const void *bytes, size_t size, struct profile **ret, struct error *error);
