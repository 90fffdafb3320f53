#include "witness/series/sql.h"

#include "witness/series/id_table.h"

#define BLOCK_SIZE(row) \
	"length(" row ".heads) + length(" row ".symbols) + length(" row ".rollup) + length(" row ".bodies)"
#define TENANT_OF_STREAM(stream) "name = (SELECT tenant FROM streams WHERE id = " stream ")"
#define TENANT_OF_BLOCK(row) TENANT_OF_STREAM("(SELECT stream FROM partitions WHERE id = " row ".id >> 20)")

/* docs/storage.md explains it. */
static const struct database_format format = {
	.file_name = SERIES_FILE,
	.title = "profile store",
	.application_id = 0x57505246,
	.version = 1,
	.schema =
		"CREATE TABLE tenants (name TEXT PRIMARY KEY, series INTEGER NOT NULL DEFAULT 0,"
		"  bytes INTEGER NOT NULL DEFAULT 0, series_max INTEGER, bytes_max INTEGER) WITHOUT ROWID;"
		"CREATE TABLE retention (tenant TEXT, service TEXT, seconds INTEGER NOT NULL,"
		"  PRIMARY KEY (tenant, service)) WITHOUT ROWID;"
		"CREATE TABLE streams (id INTEGER PRIMARY KEY, tenant TEXT NOT NULL, service TEXT NOT NULL,"
		"  types TEXT NOT NULL, UNIQUE (tenant, service, types));"
		"CREATE TABLE series (id INTEGER PRIMARY KEY, stream INTEGER NOT NULL, first_ms INTEGER NOT NULL,"
		"  last_ms INTEGER NOT NULL, type_bits INTEGER NOT NULL, newest_partition INTEGER NOT NULL,"
		"  labels BLOB NOT NULL, UNIQUE (stream, labels));"
		"CREATE TABLE partitions (id INTEGER PRIMARY KEY AUTOINCREMENT, stream INTEGER NOT NULL,"
		"  opened_ms INTEGER NOT NULL, arrived_ms INTEGER, first_ms INTEGER, last_ms INTEGER);"
		"CREATE INDEX partitions_by_stream ON partitions (stream);"
		"CREATE TABLE blocks (id INTEGER PRIMARY KEY, packed INTEGER NOT NULL, first_ms INTEGER NOT NULL,"
		"  last_ms INTEGER NOT NULL, arrived_ms INTEGER NOT NULL, heads BLOB NOT NULL,"
		"  symbols BLOB NOT NULL, rollup BLOB NOT NULL, bodies BLOB NOT NULL);"
		"CREATE TABLE receipts (stream INTEGER, time_ms INTEGER, digest INTEGER,"
		"  partition INTEGER NOT NULL, PRIMARY KEY (stream, time_ms, digest)) WITHOUT ROWID;"
		/* clang-format off */
		"CREATE TRIGGER series_added AFTER INSERT ON series BEGIN"
		"  UPDATE tenants SET series = series + 1 WHERE " TENANT_OF_STREAM("new.stream") "; END;"
		"CREATE TRIGGER series_removed AFTER DELETE ON series BEGIN"
		"  UPDATE tenants SET series = series - 1 WHERE " TENANT_OF_STREAM("old.stream") "; END;"
		"CREATE TRIGGER block_added AFTER INSERT ON blocks BEGIN"
		"  UPDATE tenants SET bytes = bytes + " BLOCK_SIZE("new") " WHERE " TENANT_OF_BLOCK("new") "; END;"
		"CREATE TRIGGER block_removed AFTER DELETE ON blocks BEGIN"
		"  UPDATE tenants SET bytes = bytes - (" BLOCK_SIZE("old") ") WHERE " TENANT_OF_BLOCK("old") "; END;",
	/* clang-format on */
};

int sql_open(struct sql *sql, const char *directory, struct error *error)
{
	sql->error = error;
	return database_open(directory, &format, &sql->db, error)
		       ?: database_execute(sql->db,
					   "PRAGMA synchronous = FULL; PRAGMA secure_delete = FAST;"
					   "PRAGMA temp_store = MEMORY",
					   error);
}

void sql_close(struct sql *sql)
{
	vec_for_each(statement, &sql->statements)
		sqlite3_finalize(statement->prepared);
	vec_free(&sql->statements);
	sqlite3_close(take_pointer(sql->db));
}

static int prepare(struct sql *sql, const char *text, sqlite3_stmt **ret)
{
	vec_for_each(statement, &sql->statements) {
		if (statement->text == text) {
			*ret = statement->prepared;
			return 0;
		}
	}
	return sql_explain(sql, vec_reserve(&sql->statements, 1)) ?:
		       database_prepare(sql->db, text, NULL, ret, sql->error) ?:
		       vec_push(&sql->statements, (struct sql_statement){ text, *ret });
}

int sql_start(struct sql *sql, const char *text, const struct sql_value *values, sqlite3_stmt **ret)
{
	int result = prepare(sql, text, ret);

	for (int i = 0; result == 0 && values && i < sqlite3_bind_parameter_count(*ret); i++) {
		int code;

		if (values[i].type == SQLITE_INTEGER)
			code = sqlite3_bind_int64(*ret, i + 1, values[i].number);
		else if (values[i].type == SQLITE_TEXT)
			code = sqlite3_bind_text(*ret, i + 1, values[i].bytes, -1, SQLITE_STATIC);
		else
			code = sqlite3_bind_blob64(*ret, i + 1, values[i].bytes ?: "", values[i].number,
						   SQLITE_STATIC);
		result = code == SQLITE_OK ? 0 : database_error(sql->db, sql->error);
	}
	return result;
}

int sql_numbers(struct sql *sql, const char *text, const struct sql_value *values, int64_t *ret)
{
	auto_rows sqlite3_stmt *row = NULL;
	int result = sql_start(sql, text, values, &row) ?: database_step(row, sql->error);

	for (int i = 0; result > 0 && i < sqlite3_column_count(row); i++)
		ret[i] = sqlite3_column_int64(row, i);
	return result;
}

int sql_run(struct sql *sql, const char *text, const struct sql_value *values)
{
	auto_rows sqlite3_stmt *row = NULL;
	int result = sql_start(sql, text, values, &row);

	while (result >= 0 && (result = database_step(row, sql->error)) > 0)
		continue;
	return result;
}

int sql_begin_part(struct sql *sql)
{
	return sql_run(sql, "SAVEPOINT part", NULL);
}

int sql_end_part(struct sql *sql, int result)
{
	result = result ?: sql_run(sql, "RELEASE part", NULL);
	if (result < 0 &&
	    sqlite3_exec(sql->db, "ROLLBACK TO part; RELEASE part", NULL, NULL, NULL) != SQLITE_OK)
		sqlite3_exec(sql->db, "ROLLBACK", NULL, NULL, NULL);
	return result;
}

struct reader sql_blob(sqlite3_stmt *row, int column)
{
	const void *bytes = sqlite3_column_blob(row, column);

	return reader_over(bytes, sqlite3_column_bytes(row, column));
}

int sql_explain(struct sql *sql, int result)
{
	if (result == -EUCLEAN)
		return error_set(sql->error, result, "%s is damaged; restore it from a backup",
				 sqlite3_db_filename(sql->db, "main"));
	if (result == -E2BIG)
		return error_set(sql->error, result, "more than the limit of %zu distinct call paths",
				 ID_TABLE_COUNT_MAX);
	return result < 0 ? error_set(sql->error, result, "out of memory") : result;
}
