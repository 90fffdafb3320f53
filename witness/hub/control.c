#include "witness/hub/control.h"

#include <stdio.h>

#include "witness/store/history.h"

#define NOW "TIME NOT NULL DEFAULT (unixepoch())"
/* What users call a row by. It is random, so it tells nothing about other tenants. */
#define PUBLIC_ID "id TEXT NOT NULL DEFAULT (lower(hex(randomblob(6))))"

static const struct database_format format = {
	.file_name = "hub.db",
	.title = "witness hub's",
	.application_id = 0x57746e43, /* "WtnC" */
	.version = 1,
	.schema = HISTORY_SCHEMA
	";"
	"CREATE TABLE tenants (name TEXT PRIMARY KEY, enabled BOOLEAN NOT NULL DEFAULT 0, created_at " NOW ","
	" rate INTEGER NOT NULL DEFAULT 20, expiry_sec INTEGER NOT NULL DEFAULT 600,"
	" storage_mib INTEGER NOT NULL DEFAULT 1024);"

	"CREATE TABLE tokens (serial INTEGER PRIMARY KEY, " PUBLIC_ID ", tenant TEXT NOT NULL,"
	" name TEXT NOT NULL, kind TEXT NOT NULL, hash TEXT NOT NULL UNIQUE, created_at " NOW ","
	" expires_at TIME, max_uses INTEGER, uses INTEGER, revoked_at TIME);"

	"CREATE TABLE agents (serial INTEGER PRIMARY KEY AUTOINCREMENT, " PUBLIC_ID ", tenant TEXT NOT NULL,"
	" instance TEXT NOT NULL, public_key TEXT NOT NULL, enrolled_by TEXT NOT NULL, enrolled_at " NOW ","
	" version TEXT, connected BOOLEAN NOT NULL DEFAULT 0, last_seen_at TIME,"
	" awaited_until INTEGER NOT NULL, revoked_at TIME, UNIQUE (tenant, instance, public_key));"
	"CREATE UNIQUE INDEX live_agents ON agents (tenant, instance) WHERE revoked_at IS NULL;"
	"CREATE INDEX revoked_but_connected ON agents (serial) WHERE connected AND revoked_at IS NOT NULL;"

	"CREATE TABLE requests (serial INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL,"
	" tenant TEXT NOT NULL, workload TEXT NOT NULL, version TEXT NOT NULL, env TEXT NOT NULL,"
	" kind TEXT NOT NULL, duration_sec INTEGER NOT NULL, warmup_sec INTEGER NOT NULL,"
	" requested_by TEXT NOT NULL, announcer INTEGER, requested_at " NOW ", expires_at TIME NOT NULL,"
	" status TEXT NOT NULL, reason TEXT, agent INTEGER, instance TEXT, started_at TIME, finished_at TIME,"
	" delivered BOOLEAN NOT NULL DEFAULT 0, capture INTEGER, capture_size INTEGER, baseline TEXT,"
	" baseline_requests JSON_TEXT, verdict TEXT, headline TEXT, diff JSON_TEXT, UNIQUE (tenant, id));"
	"CREATE INDEX requests_by_tenant ON requests (tenant, serial);"
	"CREATE INDEX requests_by_time ON requests (tenant, announcer, requested_at);"
	"CREATE INDEX requests_by_workload ON requests (tenant, workload, serial) WHERE delivered;"
	"CREATE INDEX open_requests ON requests (tenant) WHERE finished_at IS NULL;"
	"CREATE INDEX stored_captures ON requests (tenant, capture, capture_size) WHERE capture IS NOT NULL;"

	"CREATE TABLE webhooks (tenant TEXT PRIMARY KEY, url TEXT NOT NULL, origin TEXT NOT NULL,"
	" secret TEXT NOT NULL, by_operator BOOLEAN NOT NULL, last_error TEXT);"
	"CREATE TABLE deliveries (serial INTEGER PRIMARY KEY AUTOINCREMENT,"
	" id TEXT NOT NULL DEFAULT ('msg_' || lower(hex(randomblob(12)))), tenant TEXT NOT NULL,"
	" attempts INTEGER NOT NULL DEFAULT 0, created_at " NOW ", due_at " NOW ", body TEXT NOT NULL);"
	"CREATE INDEX deliveries_by_time ON deliveries (tenant, due_at);"

	"CREATE TABLE sign_ins (hash TEXT PRIMARY KEY, token INTEGER NOT NULL, ends_at TIME NOT NULL);"
	"CREATE TABLE links (tenant TEXT NOT NULL, kind TEXT NOT NULL, service TEXT NOT NULL,"
	" pattern TEXT NOT NULL, root TEXT NOT NULL, PRIMARY KEY (tenant, kind, service));"
	"CREATE TABLE alerts (serial INTEGER PRIMARY KEY AUTOINCREMENT, " PUBLIC_ID ", tenant TEXT NOT NULL,"
	" function TEXT NOT NULL, type TEXT NOT NULL, selector TEXT NOT NULL, above_percent REAL NOT NULL,"
	" window_sec INTEGER NOT NULL, created_by TEXT NOT NULL, created_at " NOW ","
	" firing BOOLEAN NOT NULL DEFAULT 0, percent REAL, problem TEXT, checked_at TIME,"
	" due_at INTEGER NOT NULL DEFAULT 0);"

	"CREATE TABLE audit (tenant TEXT NOT NULL, id INTEGER NOT NULL, at " NOW ", actor TEXT NOT NULL,"
	" action TEXT NOT NULL, detail TEXT NOT NULL, PRIMARY KEY (tenant, id))",
};

const char *control_number(char text[24], int64_t number)
{
	snprintf(text, 24, "%lld", (long long)number);
	return text;
}

bool control_exists(const char *directory)
{
	return database_exists(directory, &format);
}

int control_open(const char *directory, sqlite3 **ret, struct error *error)
{
	auto_release(sqlite3_closep) sqlite3 *db = NULL;
	int result = database_open(directory, &format, &db, error);

	result = result
			 ?: database_execute(
				    db,
				    "PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON;"
				    "PRAGMA secure_delete = FAST; PRAGMA journal_size_limit = 16777216",
				    error);
	if (result == 0)
		*ret = take_pointer(db);
	return result;
}

sqlite3 *control_lock(sqlite3 *db)
{
	sqlite3_mutex_enter(sqlite3_db_mutex(db));
	return db;
}

void control_unlock(sqlite3 **db)
{
	sqlite3_mutex_leave(sqlite3_db_mutex(*db));
}

int control_begin(sqlite3 *db, struct error *error)
{
	return database_execute(db, "BEGIN IMMEDIATE", error);
}

int control_run(sqlite3 *db, const char *sql, const char *const *texts, struct error *error)
{
	auto_statement sqlite3_stmt *statement = NULL;

	return database_prepare(db, sql, texts, &statement, error) ?: database_step(statement, error);
}

static json_t *time_value(time_t seconds)
{
	char text[32];
	struct tm parts;

	strftime(text, sizeof(text), "%FT%TZ", gmtime_r(&seconds, &parts));
	return json_string(text);
}

static json_t *column_value(sqlite3_stmt *row, int column)
{
	const char *declared = sqlite3_column_decltype(row, column) ?: "";

	if (sqlite3_column_type(row, column) == SQLITE_NULL)
		return json_null();
	if (equals(declared, "BOOLEAN"))
		return json_boolean(sqlite3_column_int(row, column));
	if (equals(declared, "TIME"))
		return time_value(sqlite3_column_int64(row, column));
	if (equals(declared, "JSON_TEXT"))
		return json_loads(database_text(row, column), 0, NULL);
	if (sqlite3_column_type(row, column) == SQLITE_INTEGER)
		return json_integer(sqlite3_column_int64(row, column));
	if (sqlite3_column_type(row, column) == SQLITE_FLOAT)
		return json_real(sqlite3_column_double(row, column));
	return json_string(database_text(row, column));
}

static int append_row(json_t *rows, sqlite3_stmt *row, struct error *error)
{
	auto_json json_t *object = json_object();

	for (int i = 0; i < sqlite3_column_count(row); i++)
		if (json_object_set_new(object, sqlite3_column_name(row, i), column_value(row, i)) < 0)
			return error_set(error, -EIO, "%s: a value of %s is damaged",
					 sqlite3_db_filename(sqlite3_db_handle(row), "main"),
					 sqlite3_column_name(row, i));
	return json_array_append(rows, object) < 0 ? error_set(error, -ENOMEM, "out of memory") : 0;
}

int control_rows(sqlite3 *db, const char *sql, const char *const *texts, json_t **ret, struct error *error)
{
	auto_statement sqlite3_stmt *row = NULL;
	auto_json json_t *rows = json_array();
	int result = database_prepare(db, sql, texts, &row, error);

	while (result == 0 && (result = database_step(row, error)) > 0)
		result = append_row(rows, row, error);
	if (result == 0)
		*ret = take_pointer(rows);
	return result;
}

int control_row(sqlite3 *db, const char *sql, const char *const *texts, json_t **ret, struct error *error)
{
	auto_json json_t *rows = NULL;
	int result = control_rows(db, sql, texts, &rows, error);

	if (result == 0)
		*ret = json_incref(json_array_get(rows, 0));
	return result;
}

int control_check_room(sqlite3 *db, const char *table, const char *tenant, int limit, struct error *error)
{
	char sql[128];

	snprintf(sql, sizeof(sql), "SELECT 1 FROM %s WHERE tenant = ?1 LIMIT 1 OFFSET %d", table, limit);

	int result = control_run(db, sql, TEXTS(tenant), error);

	return result > 0
		       ? error_set(error, -EDQUOT, "a tenant may have %d %s; remove one first", limit, table)
		       : result;
}
