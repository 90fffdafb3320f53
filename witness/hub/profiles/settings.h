/* Changes to what a tenant stores, each with its line in the audit log. */
#pragma once

#include "witness/hub/audit.h"
#include "witness/series/settings.h"

/* As settings_set_retention() and settings_set_limits(). Failures are described in `sql->error`. */
int profiles_set_retention(sqlite3 *control, struct sql *sql, struct actor actor, const char *service,
			   int64_t seconds);
int profiles_set_limits(sqlite3 *control, struct sql *sql, struct actor actor, int64_t series_max,
			int64_t disk_mib);
