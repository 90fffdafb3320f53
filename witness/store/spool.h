/*
 * A bounded queue of byte entries in a private folder, oldest first. An entry that was added survives a
 * crash or a power cut until it is removed. Any thread may call any function but spool_close().
 */
#pragma once

#include "common/error.h"
#include "common/vec.h"

#define SPOOL_LABEL_SIZE 128

struct spool;

struct spool_settings {
	size_t entries_max, bytes_max;
	/* Hears of each entry that is dropped, for room or as damaged. It may not call into the spool. */
	void (*on_drop)(void *context, const char *label, const char *why);
	void *context;
};

struct spool_entry {
	uint64_t number; /* from 1, rising */
	char label[SPOOL_LABEL_SIZE];
	struct buffer bytes; /* followed by a NUL that is not counted */
};

/* Creates the folder as needed. Refuses one of a newer format, or that another process has open. */
int spool_open(const char *directory, const struct spool_settings *settings, struct spool **ret,
	       struct error *error);
void spool_close(struct spool *spool);
DEFINE_RELEASE(struct spool *, spool_close)

/*
 * Drops the oldest entries to make room. The label goes into a file's name, so it has no '/'. Returns -EFBIG
 * for an entry that alone is over the limit.
 */
int spool_add(struct spool *spool, const char *label, const void *bytes, size_t size, struct error *error);

/* Reads the oldest entry whose number is above `after` into a zeroed `entry`. Returns 1, or 0 for none. */
int spool_peek(struct spool *spool, uint64_t after, struct spool_entry *entry, struct error *error);
void spool_entry_release(struct spool_entry *entry);

/* Does nothing if it has been dropped meanwhile. After a power cut it may come back. */
void spool_remove(struct spool *spool, uint64_t number);

/* For poll(): readable while the spool is not empty. */
int spool_fd(const struct spool *spool);

size_t spool_count(struct spool *spool);

/* Oldest first. `visit` may not call into the spool. */
void spool_list(struct spool *spool, void (*visit)(void *context, const char *label), void *context);
