/* Compressed sections. Both functions return -EFBIG past `limit` bytes, -EBADMSG or -ENOMEM. */
#pragma once

#include "common/reader.h"
#include "common/vec.h"

/* Unpacks a section that starts with an Elf64_Chdr (zlib or zstd) or with the older "ZLIB" header. */
int unpack_section(struct reader in, size_t limit, struct buffer *ret);

int unpack_xz(struct reader in, size_t limit, struct buffer *ret);
