#include "ptop/runtimes/jit/code_file.h"

#include <sys/stat.h>

#include "ptop/channel.h"
#include "ptop/runtimes/jit/perf_map.h"

#define CHUNK_BYTES (256 * KIB)
#define RECORD_BYTES_MAX (32 * MIB)
#define ALL_MAPS_BYTES_MAX (192 * MIB)

static size_t all_maps_bytes;

static int charge(struct code_file *file)
{
	all_maps_bytes -= file->charged_bytes;
	file->charged_bytes = code_map_bytes(&file->map);
	all_maps_bytes += file->charged_bytes;
	return all_maps_bytes > ALL_MAPS_BYTES_MAX ? -EFBIG : 0;
}

static void forget(struct code_file *file)
{
	code_map_free(&file->map);
	charge(file);
	*file = (struct code_file){ file->fd };
}

void code_file_close(struct code_file *file)
{
	forget(file);
	close_fd(&file->fd);
}

static bool was_rewritten(const struct code_file *file)
{
	uint8_t now[sizeof(file->last_bytes)];

	return pread(file->fd, now, file->last_count, file->offset - file->last_count) !=
		       (ssize_t)file->last_count ||
	       memcmp(now, file->last_bytes, file->last_count) != 0;
}

/* Returns how many of the bytes it took. */
static ssize_t parse(struct code_file *file, const uint8_t *bytes, size_t size, struct code_time written)
{
	struct reader in = reader_over(bytes, size), start = in;

	if (!file->offset)
		file->is_jitdump = reader_u32(&start) == JITDUMP_MAGIC;

	int result = file->is_jitdump ? jitdump_read(&file->dump, &in, written, &file->map)
				      : perf_map_read(&in, written, &file->map);
	size_t taken = size - reader_left(&in);

	if (taken) {
		file->offset += taken;
		file->last_count = MIN(taken, sizeof(file->last_bytes));
		memcpy(file->last_bytes, in.at - file->last_count, file->last_count);
	}
	return result ?: charge(file) ?: (ssize_t)taken;
}

static int read_rest(struct code_file *file, struct code_time written)
{
	auto_buffer struct buffer chunk = {};

	for (size_t limit = CHUNK_BYTES; limit <= RECORD_BYTES_MAX;) {
		size_t wanted = MIN(limit, file->size - file->offset);

		if (vec_reserve(&chunk, wanted + 1) < 0)
			return -ENOMEM;

		ssize_t size = pread(file->fd, chunk.items, wanted, file->offset);
		ssize_t taken = size <= 0 ? 0 : parse(file, chunk.items, size, written);

		if (taken < 0 || size < (ssize_t)limit)
			return MIN(taken, 0);
		limit *= taken ? 1 : 2;
	}
	return -EBADMSG;
}

/* A file's time narrows down when its last line came. A clock that was set can make nonsense of it. */
static struct code_time time_of_writing(const struct code_file *file, const struct stat *st)
{
	uint64_t age_ns = clock_ns(CLOCK_REALTIME) - (st->st_mtim.tv_sec * NS_PER_SEC + st->st_mtim.tv_nsec);
	uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
	bool is_narrower = age_ns > FILE_TIME_LAG_NS && age_ns < now_ns - file->read_ns;

	return (struct code_time){ file->read_ns, is_narrower ? now_ns - age_ns + FILE_TIME_LAG_NS : now_ns };
}

int code_file_update(struct code_file *file)
{
	uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
	struct stat st;
	int result = 0;

	if (fstat(file->fd, &st) < 0)
		return -errno;
	if ((uint64_t)st.st_size > CODE_FILE_BYTES_MAX)
		return -EFBIG;
	if ((uint64_t)st.st_size < file->offset || was_rewritten(file)) {
		/* What earlier samples ran is no longer known. */
		forget(file);
		file->read_ns = now_ns;
	}
	if ((uint64_t)st.st_size != file->size) {
		file->size = st.st_size;
		result = read_rest(file, time_of_writing(file, &st));
	}
	file->read_ns = now_ns;
	return result;
}
