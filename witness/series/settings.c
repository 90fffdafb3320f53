#include "witness/series/settings.h"

#include "common/json_text.h"

int settings_read_usage(struct sql *sql, const char *tenant, struct series_usage *ret)
{
	int64_t row[4] = {};
	int result =
		sql_numbers(sql, "SELECT series, series_max, bytes, bytes_max FROM tenants WHERE name = ?1",
			    SQL_VALUES(SQL_TEXT(tenant)), row);

	*ret = (struct series_usage){ row[0], row[1] ?: SERIES_MAX_DEFAULT, row[2],
				      row[3] ?: BYTES_MAX_DEFAULT };
	return MIN(result, 0);
}

int settings_set_limits(struct sql *sql, const char *tenant, int64_t series_max, int64_t bytes_max)
{
	return sql_run(
		sql,
		"INSERT INTO tenants (name, series_max, bytes_max) VALUES (?1, nullif(?2, 0), nullif(?3, 0)) "
		"ON CONFLICT DO UPDATE SET series_max = coalesce(excluded.series_max, series_max), "
		"bytes_max = coalesce(excluded.bytes_max, bytes_max)",
		SQL_VALUES(SQL_TEXT(tenant), SQL_INT(series_max), SQL_INT(bytes_max)));
}

int settings_set_retention(struct sql *sql, const char *tenant, const char *service, int64_t seconds)
{
	if (seconds < 0 || seconds > RETENTION_SEC_MAX)
		return error_set(sql->error, -ERANGE, "the retention must be at most %d days",
				 RETENTION_SEC_MAX / 86400);
	return sql_run(sql,
		       seconds ? "INSERT OR REPLACE INTO retention VALUES (?1, ?2, ?3)"
			       : "DELETE FROM retention WHERE tenant = ?1 AND service = ?2",
		       SQL_VALUES(SQL_TEXT(tenant), SQL_TEXT(service ?: ""), SQL_INT(seconds)));
}

int settings_describe(struct sql *sql, const char *tenant, json_t **ret)
{
	auto_json json_t *services = json_object();
	auto_rows sqlite3_stmt *rows = NULL;
	json_int_t retention_sec = RETENTION_DEFAULT_SEC;
	struct series_usage usage;
	int result = settings_read_usage(sql, tenant, &usage);

	result = result
			 ?: sql_start(sql, "SELECT service, seconds FROM retention WHERE tenant = ?1",
				      SQL_VALUES(SQL_TEXT(tenant)), &rows);
	while (result >= 0 && (result = database_step(rows, sql->error)) > 0) {
		const char *service = database_text(rows, 0);

		if (!*service)
			retention_sec = sqlite3_column_int64(rows, 1);
		else if (json_object_set_new(services, service, json_integer(sqlite3_column_int64(rows, 1))) <
			 0)
			result = sql_explain(sql, -ENOMEM);
	}
	if (result < 0)
		return result;
	*ret = json_pack("{sI sI sI sI sI sO}", "series", (json_int_t)usage.series, "series_max",
			 (json_int_t)usage.series_max, "bytes", (json_int_t)usage.bytes, "bytes_max",
			 (json_int_t)usage.bytes_max, "retention_sec", retention_sec, "service_retention_sec",
			 services);
	return *ret ? 0 : sql_explain(sql, -ENOMEM);
}
