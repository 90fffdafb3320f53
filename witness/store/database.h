/* A private SQLite file in WAL mode that knows its format. Messages start with its path. */
#pragma once

#include <sqlite3.h>

#include "common/base.h"
#include "common/error.h"

DEFINE_RELEASE(sqlite3 *, sqlite3_close)
DEFINE_RELEASE(sqlite3_stmt *, sqlite3_finalize)
#define auto_statement auto_release(sqlite3_finalizep)

struct database_format {
	const char *file_name, *title;
	int application_id, version;
	const char *schema;
};

/* False only when there is certainly none. */
bool database_exists(const char *directory, const struct database_format *format);

/* Creates the folder and the file as needed. A newer format, or another program's file, is left untouched. */
int database_open(const char *directory, const struct database_format *format, sqlite3 **ret,
		  struct error *error);

/* Describes the latest failure. */
int database_error(sqlite3 *db, struct error *error);

int database_execute(sqlite3 *db, const char *sql, struct error *error);

/* Binds ?1, ?2... to as many of `texts` as the statement uses. They must outlive it; NULL is SQL's NULL. */
int database_prepare(sqlite3 *db, const char *sql, const char *const *texts, sqlite3_stmt **ret,
		     struct error *error);

/* Returns 1 for a row and 0 at the end. */
int database_step(sqlite3_stmt *statement, struct error *error);

/* Commits if `result` is 0, and rolls back otherwise. Returns the result of the whole transaction. */
int database_end_transaction(sqlite3 *db, int result, struct error *error);

static inline const char *database_text(sqlite3_stmt *statement, int column)
{
	return (const char *)sqlite3_column_text(statement, column);
}
