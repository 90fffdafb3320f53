/* Growable arrays. A zeroed one is empty; growing it moves its items. */
#pragma once

#include "common/base.h"

#define vec_of(type)                    \
	struct {                        \
		type *items;            \
		size_t count, capacity; \
	}

int vec_grow(void *items_pointer, size_t *capacity, size_t wanted, size_t item_size);

/* Makes room for `extra` more items. This and vec_push() yield 0 or -ENOMEM. */
#define vec_reserve(vec, extra)                    \
	((vec)->count + (extra) <= (vec)->capacity \
		 ? 0                               \
		 : vec_grow(&(vec)->items, &(vec)->capacity, (vec)->count + (extra), sizeof(*(vec)->items)))

#define vec_push(vec, ...) \
	(vec_reserve(vec, 1) < 0 ? -ENOMEM : ((vec)->items[(vec)->count++] = (__VA_ARGS__), 0))

#define vec_for_each(item, vec)                                \
	for (__typeof__ (&*(vec)->items)(item) = (vec)->items; \
	     (item) && (item) < (vec)->items + (vec)->count; (item)++)

#define vec_sort(vec, compare) \
	((vec)->count ? qsort((vec)->items, (vec)->count, sizeof(*(vec)->items), compare) : (void)0)

#define vec_free(vec) (free((vec)->items), (vec)->items = NULL, (vec)->count = (vec)->capacity = 0)

/* For a local vec_of(), whose first member is its items. */
#define auto_vec auto_free

/* A vec of bytes. */
struct buffer {
	uint8_t *items;
	size_t count, capacity;
};

#define auto_buffer auto_free

int buffer_append(struct buffer *buffer, const void *bytes, size_t size);

/* Appends all that `fd` holds, and a NUL that is not counted. Returns -EFBIG past `limit` bytes. */
int buffer_read_fd(struct buffer *buffer, int fd, size_t limit);

/* The same for the file at `path`, relative to `dir_fd`. */
int buffer_read_file(struct buffer *buffer, int dir_fd, const char *path, size_t limit);
