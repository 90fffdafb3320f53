#include "common/vec.h"

#include <fcntl.h>
#include <sys/stat.h>

#define FIRST_CAPACITY 16
#define READ_STEP (4 * KIB)

int vec_grow(void *items_pointer, size_t *capacity, size_t wanted, size_t item_size)
{
	size_t grown = MAX(wanted, MAX(*capacity * 2, FIRST_CAPACITY));
	void *items;

	memcpy(&items, items_pointer, sizeof(items));
	items = reallocarray(items, grown, item_size);
	if (!items)
		return -ENOMEM;
	memcpy(items_pointer, &items, sizeof(items));
	*capacity = grown;
	return 0;
}

int buffer_append(struct buffer *buffer, const void *bytes, size_t size)
{
	if (size == 0)
		return 0;
	if (vec_reserve(buffer, size) < 0)
		return -ENOMEM;
	memcpy(buffer->items + buffer->count, bytes, size);
	buffer->count += size;
	return 0;
}

int buffer_read_fd(struct buffer *buffer, int fd, size_t limit)
{
	size_t start = buffer->count;
	struct stat st;

	if (fstat(fd, &st) < 0)
		return -errno;
	if ((size_t)st.st_size > limit)
		return -EFBIG;
	for (size_t room = st.st_size + READ_STEP;; room = READ_STEP / 2) {
		if (vec_reserve(buffer, room) < 0)
			return -ENOMEM;

		ssize_t got = TEMP_FAILURE_RETRY(
			read(fd, buffer->items + buffer->count, buffer->capacity - buffer->count - 1));

		if (got < 0)
			return -errno;
		buffer->count += got;
		buffer->items[buffer->count] = '\0';
		if (buffer->count - start > limit)
			return -EFBIG;
		if (got == 0)
			return 0;
	}
}

int buffer_read_file(struct buffer *buffer, int dir_fd, const char *path, size_t limit)
{
	auto_close int fd = openat(dir_fd, path, O_RDONLY | O_CLOEXEC | O_NOCTTY);

	return fd < 0 ? -errno : buffer_read_fd(buffer, fd, limit);
}
