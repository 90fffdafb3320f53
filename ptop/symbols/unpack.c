#include "ptop/symbols/unpack.h"

#include <elf.h>
#include <libdeflate.h>
#include <lzma.h>
#include <sys/mman.h>
#include <zstd.h>

#define COMPRESSION_ZSTD 2	 /* newer than Debian 12's elf.h */
#define ZDEBUG_MAGIC 0x42494c5a	 /* "ZLIB" */
#define XZ_MEMORY_MAX (80 * MIB) /* what `xz -9` needs */
#define XZ_STEP (64 * KIB)

static bool inflate_exactly(struct reader in, void *out, size_t size)
{
	struct libdeflate_decompressor *decompressor = libdeflate_alloc_decompressor();
	bool is_sound = decompressor && libdeflate_zlib_decompress(decompressor, in.at, reader_left(&in), out,
								   size, NULL) == LIBDEFLATE_SUCCESS;

	libdeflate_free_decompressor(decompressor);
	return is_sound;
}

int unpack_section(struct reader in, size_t limit, struct buffer *ret)
{
	uint32_t type = reader_u32(&in);
	uint64_t size;

	if (type == ZDEBUG_MAGIC) {
		type = ELFCOMPRESS_ZLIB;
		size = __builtin_bswap64(reader_u64(&in));
	} else {
		reader_take(&in, sizeof(uint32_t));
		size = reader_u64(&in);
		reader_take(&in, sizeof(uint64_t));
	}
	if (in.failed || !size || (type != ELFCOMPRESS_ZLIB && type != COMPRESSION_ZSTD))
		return -EBADMSG;
	if (size > limit)
		return -EFBIG;

	auto_free uint8_t *bytes = malloc(size);

	if (!bytes)
		return -ENOMEM;
	/* Page faults would otherwise take a quarter of the time. */
	madvise(bytes - (uintptr_t)bytes % getpagesize(), size, MADV_HUGEPAGE);
	if (type == ELFCOMPRESS_ZLIB ? !inflate_exactly(in, bytes, size)
				     : ZSTD_decompress(bytes, size, in.at, reader_left(&in)) != size)
		return -EBADMSG;
	*ret = (struct buffer){ take_pointer(bytes), size, size };
	return 0;
}

int unpack_xz(struct reader in, size_t limit, struct buffer *ret)
{
	auto_release(lzma_end) lzma_stream stream = LZMA_STREAM_INIT;
	auto_buffer struct buffer out = {};
	lzma_ret status = lzma_stream_decoder(&stream, XZ_MEMORY_MAX, 0);

	stream.next_in = in.at;
	stream.avail_in = reader_left(&in);
	while (status == LZMA_OK && out.count <= limit) {
		if (vec_reserve(&out, XZ_STEP) < 0)
			return -ENOMEM;
		stream.next_out = out.items + out.count;
		stream.avail_out = XZ_STEP;
		status = lzma_code(&stream, LZMA_FINISH);
		out.count = stream.total_out;
	}
	if (out.count > limit)
		return -EFBIG;
	if (status != LZMA_STREAM_END)
		return status == LZMA_MEM_ERROR ? -ENOMEM : -EBADMSG;
	*ret = (struct buffer){ take_pointer(out.items), out.count, out.capacity };
	return 0;
}
