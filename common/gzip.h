/* Whole buffers to and from gzip. */
#pragma once

#include "common/error.h"
#include "common/vec.h"

bool gzip_has_magic(const void *bytes, size_t size);

/* Appends to `out`. */
int gzip_compress(const void *bytes, size_t size, struct buffer *out);

/* Appends what every member holds. -EFBIG past `limit` bytes, -EBADMSG when cut or corrupt. */
int gzip_decompress(const void *bytes, size_t size, size_t limit, struct buffer *out, struct error *error);
