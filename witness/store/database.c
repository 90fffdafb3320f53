#include "witness/store/database.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "witness/formats/directory.h"

#define BUSY_TIMEOUT_MS 10000

int database_error(sqlite3 *db, struct error *error)
{
	bool from_system = sqlite3_errcode(db) == SQLITE_IOERR || sqlite3_errcode(db) == SQLITE_CANTOPEN;

	return error_set(error, -EIO, "%s: %s", sqlite3_db_filename(db, "main"),
			 from_system && sqlite3_system_errno(db) ? strerror(sqlite3_system_errno(db))
								 : sqlite3_errmsg(db));
}

int database_execute(sqlite3 *db, const char *sql, struct error *error)
{
	return sqlite3_exec(db, sql, NULL, NULL, NULL) == SQLITE_OK ? 0 : database_error(db, error);
}

int database_prepare(sqlite3 *db, const char *sql, const char *const *texts, sqlite3_stmt **ret,
		     struct error *error)
{
	if (sqlite3_prepare_v2(db, sql, -1, ret, NULL) != SQLITE_OK)
		return database_error(db, error);
	for (int i = 0; texts && i < sqlite3_bind_parameter_count(*ret); i++)
		sqlite3_bind_text(*ret, i + 1, texts[i], -1, SQLITE_STATIC);
	return 0;
}

int database_step(sqlite3_stmt *statement, struct error *error)
{
	int code = sqlite3_step(statement);

	if (code != SQLITE_ROW && code != SQLITE_DONE)
		return database_error(sqlite3_db_handle(statement), error);
	return code == SQLITE_ROW;
}

int database_end_transaction(sqlite3 *db, int result, struct error *error)
{
	result = result ?: database_execute(db, "COMMIT", error);
	if (result < 0)
		sqlite3_exec(db, "ROLLBACK", NULL, NULL, NULL);
	return result;
}

/* Returns 1 for a file that is still empty. */
static int check_format(sqlite3 *db, const struct database_format *format, struct error *error)
{
	const char *path = sqlite3_db_filename(db, "main");
	auto_statement sqlite3_stmt *row = NULL;
	int result =
		database_prepare(db,
				 "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema) "
				 "FROM pragma_application_id, pragma_user_version",
				 NULL, &row, error);

	result = result ?: database_step(row, error);
	if (result < 0)
		return result;
	if (sqlite3_column_int(row, 2) == 0)
		return 1;
	if (sqlite3_column_int(row, 0) != format->application_id)
		return error_set(error, -EINVAL, "%s is a database, but not a %s", path, format->title);
	if (sqlite3_column_int(row, 1) > format->version)
		return error_set(
			error, -EPROTONOSUPPORT,
			"%s has format %d, and this witness reads up to format %d; use a newer witness", path,
			sqlite3_column_int(row, 1), format->version);
	return 0;
}

static int create_schema(sqlite3 *db, const struct database_format *format, struct error *error)
{
	char marks[128];
	int result = database_execute(db, "PRAGMA journal_mode = WAL; BEGIN IMMEDIATE", error);

	snprintf(marks, sizeof(marks), "PRAGMA application_id = %d; PRAGMA user_version = %d",
		 format->application_id, format->version);
	result = result ?: database_execute(db, marks, error);
	result = result ?: database_execute(db, format->schema, error);
	return database_end_transaction(db, result, error);
}

bool database_exists(const char *directory, const struct database_format *format)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/%s", directory, format->file_name);
	return access(path, F_OK) == 0 || errno != ENOENT;
}

int database_open(const char *directory, const struct database_format *format, sqlite3 **ret,
		  struct error *error)
{
	auto_release(sqlite3_closep) sqlite3 *db = NULL;
	auto_free char *path = NULL;
	int result = directory_make(directory, S_IRWXU, error);

	if (result < 0)
		return result;

	/* SQLite does not wait its turn to switch to WAL, so those who set the file up take turns here. */
	auto_close int turn = open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	if (turn < 0 || flock(turn, LOCK_EX) < 0)
		return error_set(error, -errno, "cannot open %s: %m", directory);
	/* The "./" keeps SQLite from reading a relative path as a URI. */
	if (asprintf(&path, "%s%s/%s", *directory == '/' ? "" : "./", directory, format->file_name) < 0)
		return error_set(error, -ENOMEM, "out of memory");
	/* The side files take the mode of this one. */
	if ((mknod(path, S_IFREG | S_IRUSR | S_IWUSR, 0) < 0 && errno != EEXIST) ||
	    access(path, R_OK | W_OK) < 0)
		return error_set(error, -errno, "cannot write to %s: %m", path);
	if (sqlite3_open_v2(path, &db, SQLITE_OPEN_READWRITE, NULL) != SQLITE_OK)
		return error_set(error, -EIO, "%s: %s", path, sqlite3_errmsg(db));
	sqlite3_busy_timeout(db, BUSY_TIMEOUT_MS);
	result = check_format(db, format, error);
	if (result > 0)
		result = create_schema(db, format, error);
	if (result == 0)
		*ret = take_pointer(db);
	return result;
}
