/*
 * A row of the table `blocks`. An upload is first a loose block of its own, which is quick to commit. Loose
 * blocks are later packed into one: joined, compressed, and given a rollup that sums all their samples.
 */
#pragma once

#include "witness/series/packer.h"
#include "witness/series/sql.h"

#define BLOCK_UPLOADS 512
#define BLOCK_BYTES (2 * MIB)

/* A blob of the row, unpacked into `scratch` if need be. The row's first column must be `packed`. */
int block_column(sqlite3_stmt *row, int column, struct buffer *scratch, struct reader *ret);

/* Packs a partition's loose blocks. Call it in a transaction. */
int block_pack_partition(struct sql *sql, int64_t partition);
