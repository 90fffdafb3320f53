/* Small helpers that every file uses: scope-bound cleanup, arithmetic and clocks. */
#pragma once

#include <errno.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <time.h>
#include <unistd.h>

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define KIB ((size_t)1024)
#define MIB (1024 * KIB)
#define NS_PER_MS UINT64_C(1000000)
#define NS_PER_SEC UINT64_C(1000000000)

/* Calls `function` with the variable's address when it leaves scope. */
#define auto_release(function) __attribute__((cleanup(function)))
#define auto_close auto_release(close_fd)
#define auto_free auto_release(free_pointer)

/* Defines `free_function##p`, the form of a destructor that auto_release() takes. */
#define DEFINE_RELEASE(type, free_function)                \
	static inline void free_function##p(type *pointer) \
	{                                                  \
		if (*pointer)                              \
			free_function(*pointer);           \
	}

/* Moves a pointer out of a variable, so that its cleanup does nothing. */
#define take_pointer(variable)                         \
	({                                             \
		__typeof__(variable) taken = variable; \
		(variable) = NULL;                     \
		taken;                                 \
	})

static inline void close_fd(int *fd)
{
	if (*fd >= 0)
		close(*fd);
	*fd = -1;
}

static inline int take_fd(int *fd)
{
	int taken = *fd;

	*fd = -1;
	return taken;
}

static inline void free_pointer(void *pointer)
{
	free(*(void **)pointer);
}

static inline uint64_t clock_ns(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return (uint64_t)now.tv_sec * NS_PER_SEC + (uint64_t)now.tv_nsec;
}

static inline bool equals(const char *a, const char *b)
{
	return strcmp(a, b) == 0;
}

static inline bool starts_with(const char *text, const char *prefix)
{
	return strncmp(text, prefix, strlen(prefix)) == 0;
}

static inline bool ends_with(const char *text, const char *suffix)
{
	size_t length = strlen(text), suffix_length = strlen(suffix);

	return length >= suffix_length && equals(text + length - suffix_length, suffix);
}

/* For qsort: negative, zero or positive. */
#define compare_numbers(a, b) (((a) > (b)) - ((a) < (b)))
