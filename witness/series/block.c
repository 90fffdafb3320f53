#include "witness/series/block.h"

#include <zstd.h>

#include "witness/series/record.h"
#include "witness/series/symbols.h"

#define COMPRESSION_LEVEL 3
#define COLUMN_SIZE_MAX (1024 * MIB)
#define ROLLUP_UPLOADS_MIN 16

DEFINE_RELEASE(ZSTD_CCtx *, ZSTD_freeCCtx)

enum column {
	HEADS,
	SYMBOLS,
	ROLLUP,
	BODIES,
	COLUMN_COUNT,
};

struct joined {
	int64_t first_id, last_id, first_ms, last_ms, arrived_ms;
	size_t uploads, size;
	struct symbol_sections sections;
	struct packer columns[COLUMN_COUNT];
};

/* By stack, as they appear. */
struct rollup {
	struct records records;
	struct record_samples samples, sums;
	vec_of(uint32_t) rows; /* by stack: its row in `sums`, plus one */
};

int block_column(sqlite3_stmt *row, int column, struct buffer *scratch, struct reader *ret)
{
	struct reader stored = sql_blob(row, column);

	if (!sqlite3_column_int(row, 0) || !reader_left(&stored)) {
		*ret = stored;
		return 0;
	}

	unsigned long long size = ZSTD_getFrameContentSize(stored.at, reader_left(&stored));

	if (size > COLUMN_SIZE_MAX)
		return -EUCLEAN;
	if (vec_reserve(scratch, size) < 0)
		return -ENOMEM;
	if (ZSTD_decompress(scratch->items, size, stored.at, reader_left(&stored)) != size)
		return -EUCLEAN;
	*ret = reader_over(scratch->items, size);
	return 0;
}

static int compress(ZSTD_CCtx *context, struct packer *column)
{
	auto_buffer struct buffer out = {};

	if (!column->bytes.count)
		return column->failed ? -ENOMEM : 0;
	if (column->failed || vec_reserve(&out, ZSTD_compressBound(column->bytes.count)) < 0)
		return -ENOMEM;
	out.count =
		ZSTD_compress2(context, out.items, out.capacity, column->bytes.items, column->bytes.count);
	if (ZSTD_isError(out.count))
		return -ENOMEM;
	free(column->bytes.items);
	column->bytes = out;
	out.items = NULL;
	return 0;
}

static bool totals_fit(const struct records *records)
{
	int64_t sums[PROFILE_TYPES_MAX] = {};

	for (size_t i = 0; i < records->totals.count; i++) {
		int64_t *sum = &sums[i % records->type_count];

		if (__builtin_add_overflow(*sum, records->totals.items[i], sum))
			return false;
	}
	return true;
}

/* Numbers the stacks that occur, in rising order. */
static int number_stacks(struct rollup *rollup, struct reader bodies)
{
	vec_for_each(record, &rollup->records.all) {
		int result = record_read_stacks(record_body(record, bodies), INT32_MAX, &rollup->samples);

		if (result < 0)
			return result;
		vec_for_each(stack, &rollup->samples.stacks) {
			while (rollup->rows.count <= *stack)
				if (vec_push(&rollup->rows, 0) < 0)
					return -ENOMEM;
			rollup->rows.items[*stack] = 1;
		}
	}
	for (size_t stack = 0; stack < rollup->rows.count; stack++) {
		if (!rollup->rows.items[stack])
			continue;
		if (vec_push(&rollup->sums.stacks, stack) < 0)
			return -ENOMEM;
		rollup->rows.items[stack] = rollup->sums.stacks.count;
	}
	return 0;
}

static int add_to_rollup(struct rollup *rollup, struct reader body)
{
	size_t types = rollup->records.type_count;
	struct record_samples *samples = &rollup->samples;
	int result = record_read_stacks(body, rollup->rows.count, samples);

	for (size_t type = 0; result == 0 && type < types; type++) {
		result = record_read_values(body, type, samples);
		for (size_t i = 0; result == 0 && i < samples->values.count; i++)
			rollup->sums.values
				.items[(rollup->rows.items[samples->stacks.items[i]] - 1) * types + type] +=
				samples->values.items[i];
	}
	return result;
}

static void rollup_free(struct rollup *rollup)
{
	records_free(&rollup->records);
	record_samples_free(&rollup->samples);
	record_samples_free(&rollup->sums);
	vec_free(&rollup->rows);
}

static int roll_up(struct joined *block, size_t type_count)
{
	auto_release(rollup_free) struct rollup rollup = { .records.type_count = type_count };
	struct reader bodies = packer_reader(&block->columns[BODIES]);
	int result = records_read(&rollup.records, packer_reader(&block->columns[HEADS]));

	if (result < 0 || !totals_fit(&rollup.records))
		return result;
	result = number_stacks(&rollup, bodies);
	rollup.sums.values.count = rollup.sums.stacks.count * type_count;
	rollup.sums.values.items = calloc(rollup.sums.values.count + 1, sizeof(int64_t));
	if (!rollup.sums.values.items)
		return -ENOMEM;
	vec_for_each(record, &rollup.records.all)
		result = result ?: add_to_rollup(&rollup, record_body(record, bodies));
	if (result == 0)
		record_write_body(&rollup.sums, type_count, &block->columns[ROLLUP]);
	return result;
}

static int seal(struct joined *block, size_t type_count)
{
	auto_release(ZSTD_freeCCtxp) ZSTD_CCtx *context = ZSTD_createCCtx();
	int result = !context				   ? -ENOMEM
		     : block->uploads < ROLLUP_UPLOADS_MIN ? 0
							   : roll_up(block, type_count);

	symbol_sections_write(&block->sections, &block->columns[SYMBOLS]);
	if (result < 0)
		return result;
	ZSTD_CCtx_setParameter(context, ZSTD_c_compressionLevel, COMPRESSION_LEVEL);
	ZSTD_CCtx_setParameter(context, ZSTD_c_checksumFlag, 1);
	for (size_t i = 0; result == 0 && i < COLUMN_COUNT; i++)
		result = compress(context, &block->columns[i]);
	return result;
}

static int join_row(struct joined *block, sqlite3_stmt *row)
{
	int64_t id = sqlite3_column_int64(row, 0), time_ms = sqlite3_column_int64(row, 1);
	struct reader head = sql_blob(row, 3), symbols = sql_blob(row, 4), body = sql_blob(row, 5);

	block->first_id = block->uploads ? block->first_id : id;
	block->last_id = id;
	block->first_ms = block->uploads ? MIN(block->first_ms, time_ms) : time_ms;
	block->last_ms = MAX(block->last_ms, time_ms);
	block->arrived_ms = MAX(block->arrived_ms, sqlite3_column_int64(row, 2));
	block->uploads++;
	block->size += reader_left(&head) + reader_left(&symbols) + reader_left(&body);
	pack_raw(&block->columns[HEADS], head.at, reader_left(&head));
	pack_raw(&block->columns[BODIES], body.at, reader_left(&body));
	return symbol_sections_read(&block->sections, symbols);
}

/* Takes up to twice a block's worth, so that what arrived while it waited does not make a tiny one. */
static int join_loose(struct sql *sql, int64_t partition, struct joined *block)
{
	auto_rows sqlite3_stmt *rows = NULL;
	int result = sql_start(sql,
			       "SELECT id, first_ms, arrived_ms, heads, symbols, bodies FROM blocks "
			       "WHERE " IN_PARTITION " AND NOT packed ORDER BY id",
			       SQL_VALUES(SQL_INT(partition)), &rows);

	while (result == 0 && block->uploads < 2 * BLOCK_UPLOADS && block->size < 2 * BLOCK_BYTES &&
	       (result = database_step(rows, sql->error)) > 0)
		result = sql_explain(sql, join_row(block, rows));
	return result;
}

static void joined_free(struct joined *block)
{
	symbol_sections_free(&block->sections);
	for (size_t i = 0; i < COLUMN_COUNT; i++)
		vec_free(&block->columns[i].bytes);
}

/* Returns 1 when it has made a block. */
static int pack_some(struct sql *sql, int64_t partition, size_t type_count)
{
	auto_release(joined_free) struct joined block = {};
	const struct packer *columns = block.columns;
	int result = join_loose(sql, partition, &block);

	if (result < 0 || !block.uploads)
		return result;
	result = sql_explain(sql, seal(&block, type_count));
	result = result
			 ?: sql_run(sql, "DELETE FROM blocks WHERE id BETWEEN ?1 AND ?2",
				    SQL_VALUES(SQL_INT(block.first_id), SQL_INT(block.last_id)));
	result = result
			 ?: sql_run(sql, "INSERT INTO blocks VALUES (?1, 1, ?2, ?3, ?4, ?5, ?6, ?7, ?8)",
				    SQL_VALUES(SQL_INT(block.first_id), SQL_INT(block.first_ms),
					       SQL_INT(block.last_ms), SQL_INT(block.arrived_ms),
					       SQL_BLOB(columns[HEADS].bytes),
					       SQL_BLOB(columns[SYMBOLS].bytes),
					       SQL_BLOB(columns[ROLLUP].bytes),
					       SQL_BLOB(columns[BODIES].bytes)));
	return result ?: 1;
}

int block_pack_partition(struct sql *sql, int64_t partition)
{
	int64_t type_count;
	int result =
		sql_numbers(sql,
			    "SELECT length(types) - length(replace(types, char(10), '')) + 1 FROM streams "
			    "WHERE id = (SELECT stream FROM partitions WHERE id = ?1)",
			    SQL_VALUES(SQL_INT(partition)), &type_count);

	while (result > 0)
		result = pack_some(sql, partition, MIN(type_count, PROFILE_TYPES_MAX));
	return result;
}
