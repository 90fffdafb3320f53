#include "common/gzip.h"

#include <libdeflate.h>

#include "common/reader.h"

#define FASTEST_LEVEL 1
#define DEFLATE_RATIO_MAX 1032

DEFINE_RELEASE(struct libdeflate_compressor *, libdeflate_free_compressor)
DEFINE_RELEASE(struct libdeflate_decompressor *, libdeflate_free_decompressor)

bool gzip_has_magic(const void *bytes, size_t size)
{
	return size >= 2 && memcmp(bytes, "\x1f\x8b", 2) == 0;
}

int gzip_compress(const void *bytes, size_t size, struct buffer *out)
{
	auto_release(libdeflate_free_compressorp) struct libdeflate_compressor *compressor =
		libdeflate_alloc_compressor(FASTEST_LEVEL);
	size_t room = libdeflate_gzip_compress_bound(compressor, size);

	if (!compressor || vec_reserve(out, room) < 0)
		return -ENOMEM;
	out->count += libdeflate_gzip_compress(compressor, bytes, size, out->items + out->count, room);
	return 0;
}

int gzip_decompress(const void *bytes, size_t size, size_t limit, struct buffer *out, struct error *error)
{
	auto_release(libdeflate_free_decompressorp) struct libdeflate_decompressor *decompressor =
		libdeflate_alloc_decompressor();
	/* Room for the worst case costs only the pages that get written, and trusts no size in the file. */
	size_t room = MIN(limit, size * DEFLATE_RATIO_MAX), total = 0;
	struct reader in = reader_over(bytes, size);

	if (!decompressor || vec_reserve(out, room) < 0)
		return error_set(error, -ENOMEM, "out of memory");
	do {
		size_t consumed, produced;
		enum libdeflate_result result = libdeflate_gzip_decompress_ex(
			decompressor, in.at, reader_left(&in), out->items + out->count + total, room - total,
			&consumed, &produced);

		if (result == LIBDEFLATE_INSUFFICIENT_SPACE && room == limit)
			return error_set(error, -EFBIG, "unpacks to more than the limit of %zu MiB",
					 limit / MIB);
		if (result != LIBDEFLATE_SUCCESS)
			return error_set(error, -EBADMSG, "the gzip data is cut short or corrupt");
		reader_take(&in, consumed);
		total += produced;
	} while (reader_left(&in));
	out->count += total;
	return 0;
}
