#include "witness/hub/tenants.h"

#include <ctype.h>
#include <stdio.h>

#include "witness/hub/tokens.h"

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyz0123456789._-"
#define SELECT_TENANTS "SELECT name, enabled, rate, expiry_sec, storage_mib, created_at FROM tenants "

const struct tenant_setting_rule tenant_settings[TENANT_SETTING_COUNT] = {
	[TENANT_RATE] = { "rate", 100000 },
	[TENANT_EXPIRY] = { "expiry_sec", 86400 },
	[TENANT_STORAGE] = { "storage_mib", 1048576 },
};

int tenants_add(sqlite3 *db, struct actor actor, struct error *error)
{
	const char *name = actor.tenant;

	if (!isalnum((unsigned char)*name) || name[strspn(name, NAME_CHARACTERS)] ||
	    strlen(name) > TENANT_NAME_MAX)
		return error_set(
			error, -EINVAL,
			"a tenant's name is up to %d lower-case letters, digits, '.', '_' and '-', and "
			"starts with a letter or a digit; '%s' is not",
			TENANT_NAME_MAX, name);

	int result = control_begin(db, error);

	result = result
			 ?: control_run(db, "INSERT OR IGNORE INTO tenants (name) VALUES (?1)", TEXTS(name),
					error);
	if (result == 0 && sqlite3_changes(db) == 0)
		result = error_set(error, -EEXIST, "there is already a tenant named %s", name);
	result = result ?: audit_record(db, actor, "tenant.add", name, error);
	return database_end_transaction(db, result, error);
}

int tenants_list(sqlite3 *db, json_t **ret, struct error *error)
{
	return control_rows(db, SELECT_TENANTS "ORDER BY name", NULL, ret, error);
}

int tenants_get(sqlite3 *db, const char *name, json_t **ret, struct error *error)
{
	auto_json json_t *tenant = NULL;
	int result = control_row(db, SELECT_TENANTS "WHERE name = ?1", TEXTS(name), &tenant, error);

	if (result == 0 && !tenant)
		return error_set(error, -ENOENT, "there is no tenant named '%s'", name);
	if (result == 0 && ret)
		*ret = take_pointer(tenant);
	return result;
}

int tenants_get_enabled(sqlite3 *db, const char *name, json_t **ret, struct error *error)
{
	auto_json json_t *tenant = NULL;
	int result = tenants_get(db, name, &tenant, error);

	if (result == 0 && !json_is_true(json_object_get(tenant, "enabled")))
		return error_set(error, -EPERM, "the tenant %s has not enabled the profiler", name);
	if (result == 0 && ret)
		*ret = take_pointer(tenant);
	return result;
}

/* Only a change is recorded. */
static int update(sqlite3 *db, struct actor actor, const char *column, int64_t value, const char *action,
		  const char *detail, struct error *error)
{
	char sql[128];
	int result = control_begin(db, error);

	snprintf(sql, sizeof(sql), "UPDATE tenants SET %s = ?2 WHERE name = ?1 AND %s != ?2", column, column);
	result = result ?: control_run(db, sql, TEXTS(actor.tenant, NUMBER(value)), error);
	if (result == 0 && sqlite3_changes(db))
		result = audit_record(db, actor, action, detail, error);
	return database_end_transaction(db, result, error);
}

int tenants_enable(sqlite3 *db, struct actor actor, bool is_enabled, struct error *error)
{
	return update(db, actor, "enabled", is_enabled, is_enabled ? "profiler.enable" : "profiler.disable",
		      "", error);
}

int tenants_set(sqlite3 *db, struct actor actor, enum tenant_setting setting, int64_t value,
		struct error *error)
{
	char detail[64];

	snprintf(detail, sizeof(detail), "%s = %lld", tenant_settings[setting].column, (long long)value);
	return update(db, actor, tenant_settings[setting].column, value, "tenant.set", detail, error);
}
