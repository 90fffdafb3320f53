/* A tenant is a team or a customer. Nothing of one is visible to another. */
#pragma once

#include "witness/hub/audit.h"

enum tenant_setting {
	TENANT_RATE,
	TENANT_EXPIRY,
	TENANT_STORAGE,
	TENANT_SETTING_COUNT,
};

struct tenant_setting_rule {
	const char *column;
	int64_t highest; /* the lowest is 1 */
};

extern const struct tenant_setting_rule tenant_settings[TENANT_SETTING_COUNT];

/* It starts with the profiler disabled. */
int tenants_add(sqlite3 *db, struct actor actor, struct error *error);
int tenants_list(sqlite3 *db, json_t **ret, struct error *error);

/* One item of the list, or -ENOENT. `ret` may be NULL. */
int tenants_get(sqlite3 *db, const char *name, json_t **ret, struct error *error);

/* The same, and -EPERM when it has not enabled the profiler. */
int tenants_get_enabled(sqlite3 *db, const char *name, json_t **ret, struct error *error);

int tenants_enable(sqlite3 *db, struct actor actor, bool is_enabled, struct error *error);
int tenants_set(sqlite3 *db, struct actor actor, enum tenant_setting setting, int64_t value,
		struct error *error);
