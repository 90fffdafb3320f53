/* What each tenant may store, and for how long. A running hub follows a change within seconds. */
#pragma once

#include <jansson.h>

#include "witness/series/sql.h"

#define RETENTION_DEFAULT_SEC (15 * 86400)
#define RETENTION_SEC_MAX (3650 * 86400)
#define SERIES_MAX_DEFAULT 200000
#define BYTES_MAX_DEFAULT (INT64_C(50) << 30)

struct series_usage {
	int64_t series, series_max, bytes, bytes_max;
};

/* Open `sql` on the hub's data folder, from any process. */

int settings_read_usage(struct sql *sql, const char *tenant, struct series_usage *ret);

/* A zero leaves that limit as it is. */
int settings_set_limits(struct sql *sql, const char *tenant, int64_t series_max, int64_t bytes_max);

/* A NULL service means the whole tenant, and 0 seconds removes the setting. */
int settings_set_retention(struct sql *sql, const char *tenant, const char *service, int64_t seconds);

/* {"series", "series_max", "bytes", "bytes_max", "retention_sec", "service_retention_sec": {NAME: N}} */
int settings_describe(struct sql *sql, const char *tenant, json_t **ret);
