/* A connection to the profile store that prepares each statement once. One thread uses it at a time. */
#pragma once

#include "common/reader.h"
#include "common/vec.h"
#include "witness/store/database.h"

#define SERIES_FILE "profiles.db"

/* A block's id is its partition's, shifted, plus a serial number, so a partition's blocks lie together. */
#define BLOCK_SERIAL_BITS 20
#define IN_PARTITION "id BETWEEN ?1 << 20 AND (?1 + 1 << 20) - 1"

struct sql_value {
	int type;
	int64_t number; /* or the size of a blob */
	const void *bytes;
};

#define SQL_INT(value) ((struct sql_value){ SQLITE_INTEGER, (int64_t)(value) })
#define SQL_TEXT(text) ((struct sql_value){ SQLITE_TEXT, -1, text })
#define SQL_BLOB(buffer) ((struct sql_value){ SQLITE_BLOB, (int64_t)(buffer).count, (buffer).items })
#define SQL_VALUES(...) ((const struct sql_value[]){ __VA_ARGS__ })

struct sql_statement {
	const char *text;
	sqlite3_stmt *prepared;
};

struct sql {
	sqlite3 *db;
	struct error *error; /* every failure is described here */
	vec_of(struct sql_statement) statements;
};

/* Fills in a zeroed connection, and creates the file as needed. Close it even if this fails. */
int sql_open(struct sql *sql, const char *directory, struct error *error);
void sql_close(struct sql *sql);
#define auto_sql auto_release(sql_close)

DEFINE_RELEASE(sqlite3_stmt *, sqlite3_reset)
#define auto_rows auto_release(sqlite3_resetp)

/* `text` must be a literal. Step through the rows with database_step(). */
int sql_start(struct sql *sql, const char *text, const struct sql_value *values, sqlite3_stmt **ret);

int sql_run(struct sql *sql, const char *text, const struct sql_value *values);

/* Returns 1 and the first row's columns, or 0 when there is no row. */
int sql_numbers(struct sql *sql, const char *text, const struct sql_value *values, int64_t *ret);

/* A part of a transaction. One that fails is undone alone if it can be, and else with the whole. */
int sql_begin_part(struct sql *sql);
int sql_end_part(struct sql *sql, int result);

/* Valid until the next step. */
struct reader sql_blob(sqlite3_stmt *row, int column);

/* Puts into words the failure of a function that takes no error. Passes on success. */
int sql_explain(struct sql *sql, int result);
