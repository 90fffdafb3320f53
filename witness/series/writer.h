/*
 * Puts uploads into open partitions. A partition is a run of one stream's uploads that share their symbols.
 * Its dictionary lives only in memory: dropping it closes the partition, and the next upload opens another.
 */
#pragma once

#include "witness/series/sql.h"
#include "witness/series/upload.h"

#define WRITER_MEMORY_MAX (64 * MIB) /* for all dictionaries */

/* What the table `series` is known to say already. */
struct known_series {
	int64_t id, first_ms, last_ms;
	uint32_t type_bits;
};

struct partition {
	uint64_t stream_hash;
	struct buffer stream_key;
	int64_t id, stream;
	struct dictionary dictionary;
	struct id_table series_rows;
	vec_of(struct known_series) series;
	size_t uploads, symbol_bytes;
	size_t loose_uploads, loose_bytes;
	int64_t loose_since_ms;
	uint64_t changed_by; /* the request that last did */
};

struct writer {
	struct sql sql;
	vec_of(struct partition) open;
	uint64_t request;
};

/* Call it in a transaction. On failure it has stored nothing. A retried upload is a success. */
int writer_add(struct writer *writer, const char *tenant, struct upload *uploads, size_t count);

struct partition *writer_find(struct writer *writer, int64_t id);
void writer_close(struct writer *writer, struct partition *partition);

/* After a rollback, no dictionary tells what is stored. */
void writer_close_all(struct writer *writer);

/* Closes the partitions that are full, and then the largest, until memory is within its limit. */
void writer_trim(struct writer *writer);

static inline int64_t now_ms(void)
{
	return clock_ns(CLOCK_REALTIME) / NS_PER_MS;
}
