#include "witness/series/upkeep.h"

#include "witness/series/block.h"
#include "witness/series/settings.h"

#define STEP_NS (20 * NS_PER_MS)
#define LOOSE_MS_MAX (3600 * 1000)
#define PARTITION_MS_MAX (86400 * 1000)
/* A partition is deleted whole, so it stays open for only this part of its retention. */
#define PARTITIONS_PER_RETENTION 10

static int add_chore(struct upkeep *upkeep, enum chore_kind kind, int64_t partition)
{
	return vec_push(&upkeep->chores, (struct chore){ kind, partition });
}

static int plan_packing(struct upkeep *upkeep, struct writer *writer)
{
	int64_t stale_ms = now_ms() - LOOSE_MS_MAX;

	vec_for_each(partition, &writer->open) {
		if (partition->loose_uploads < BLOCK_UPLOADS && partition->loose_bytes < BLOCK_BYTES &&
		    (!partition->loose_uploads || partition->loose_since_ms > stale_ms))
			continue;
		if (add_chore(upkeep, CHORE_PACK, partition->id) < 0)
			return -ENOMEM;
		partition->loose_uploads = partition->loose_bytes = 0;
	}
	return 0;
}

static int plan_partition(struct upkeep *upkeep, struct writer *writer, sqlite3_stmt *row)
{
	int64_t id = sqlite3_column_int64(row, 0), retention_ms = sqlite3_column_int64(row, 3) * 1000;

	if (sqlite3_column_type(row, 2) != SQLITE_NULL)
		return now_ms() - sqlite3_column_int64(row, 2) > retention_ms
			       ? add_chore(upkeep, CHORE_DELETE, id)
			       : 0;

	struct partition *open = writer_find(writer, id);
	int64_t age_ms = now_ms() - sqlite3_column_int64(row, 1);

	if (open && age_ms < MIN(PARTITION_MS_MAX, retention_ms / PARTITIONS_PER_RETENTION))
		return 0;
	if (open)
		writer_close(writer, open);
	/* It may have expired already. */
	if (age_ms > retention_ms)
		upkeep->next_sweep_ns = 0;
	return add_chore(upkeep, CHORE_FINISH, id);
}

static int sweep(struct upkeep *upkeep, struct writer *writer)
{
	auto_rows sqlite3_stmt *rows = NULL;
	int result =
		sql_start(&writer->sql,
			  "SELECT p.id, opened_ms, arrived_ms, coalesce((SELECT seconds FROM retention r "
			  "  WHERE r.tenant = s.tenant AND r.service IN (s.service, '') "
			  "  ORDER BY r.service DESC), ?1) "
			  "FROM partitions p JOIN streams s ON s.id = p.stream",
			  SQL_VALUES(SQL_INT(RETENTION_DEFAULT_SEC)), &rows);

	upkeep->next_sweep_ns = clock_ns(CLOCK_MONOTONIC) + UPKEEP_SWEEP_SEC * NS_PER_SEC;
	while (result == 0 && (result = database_step(rows, writer->sql.error)) > 0)
		result = sql_explain(&writer->sql, plan_partition(upkeep, writer, rows));
	return result;
}

static int finish(struct sql *sql, int64_t partition)
{
	return block_pack_partition(sql, partition)
		       ?: sql_run(sql,
				  "UPDATE partitions SET (arrived_ms, first_ms, last_ms) = (SELECT "
				  "coalesce(max(arrived_ms), opened_ms), coalesce(min(first_ms), 0), "
				  "coalesce(max(last_ms), 0) FROM blocks WHERE " IN_PARTITION
				  ") WHERE id = ?1",
				  SQL_VALUES(SQL_INT(partition)));
}

static int expire(struct sql *sql, int64_t partition)
{
	/* The triggers find a row's tenant through its stream, so that goes last. */
	static const char *const steps[] = {
		("DELETE FROM blocks WHERE " IN_PARTITION),
		"DELETE FROM receipts WHERE stream = ?2 AND time_ms BETWEEN ?3 AND ?4 AND partition = ?1",
		"DELETE FROM partitions WHERE id = ?1",
		("DELETE FROM series WHERE stream = ?2 AND newest_partition < "
		 "(SELECT coalesce(min(id), 1 << 62) FROM partitions WHERE stream = ?2)"),
		"DELETE FROM streams WHERE id = ?2 AND NOT EXISTS (SELECT 1 FROM partitions WHERE stream = ?2)",
		"PRAGMA incremental_vacuum",
	};
	int64_t row[3];
	int found = sql_numbers(sql, "SELECT stream, first_ms, last_ms FROM partitions WHERE id = ?1",
				SQL_VALUES(SQL_INT(partition)), row);
	int result = MIN(found, 0);

	for (size_t i = 0; found > 0 && result == 0 && i < ARRAY_SIZE(steps); i++)
		result = sql_run(
			sql, steps[i],
			SQL_VALUES(SQL_INT(partition), SQL_INT(row[0]), SQL_INT(row[1]), SQL_INT(row[2])));
	return result;
}

/* On failure, this chore alone is undone. */
static int do_chore(struct sql *sql, struct chore chore)
{
	static int (*const actions[])(struct sql *, int64_t) = {
		[CHORE_PACK] = block_pack_partition,
		[CHORE_FINISH] = finish,
		[CHORE_DELETE] = expire,
	};
	int result = sql_begin_part(sql);

	return result ?: sql_end_part(sql, actions[chore.kind](sql, chore.partition));
}

/* A chore that fails is passed over, so that one damaged partition does not stop the upkeep of all. */
static int do_chores(struct upkeep *upkeep, struct sql *sql)
{
	uint64_t deadline_ns = clock_ns(CLOCK_MONOTONIC) + STEP_NS;
	int result = sql_run(sql, "BEGIN IMMEDIATE", NULL);

	do {
		struct chore chore = upkeep->chores.items[upkeep->done++];

		result = result ?: do_chore(sql, chore);
	} while (result == 0 && upkeep_is_busy(upkeep) && clock_ns(CLOCK_MONOTONIC) < deadline_ns);
	if (sqlite3_get_autocommit(sql->db))
		return result;
	return database_end_transaction(sql->db, 0, sql->error) ?: result;
}

int upkeep_step(struct upkeep *upkeep, struct writer *writer)
{
	int result = 0;

	if (!upkeep_is_busy(upkeep)) {
		upkeep->chores.count = upkeep->done = 0;
		if (clock_ns(CLOCK_MONOTONIC) >= upkeep->next_sweep_ns)
			result = sweep(upkeep, writer);
	}
	result = result ?: sql_explain(&writer->sql, plan_packing(upkeep, writer));
	if (upkeep_is_busy(upkeep))
		result = do_chores(upkeep, &writer->sql) ?: result;
	if (result < 0)
		upkeep->next_sweep_ns = clock_ns(CLOCK_MONOTONIC) + UPKEEP_SWEEP_SEC * NS_PER_SEC;
	return result;
}
