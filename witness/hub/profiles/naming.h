/* The names under which Pyroscope files what comes to /ingest, so that its dashboards work unchanged. */
#pragma once

#include <jansson.h>

#include "witness/formats/jfr.h"

/* Splits `app{key=value,...}` in place, and returns what is between the braces, or NULL when malformed. */
char *naming_split(char *name, struct error *error);

/* The first part of the ids of a pprof's types. `config` is the sample_type_config that came, or NULL. */
const char *naming_of_pprof(const struct profile *profile, const json_t *config);

struct naming {
	const char *name;
	const char *count_type;	 /* NULL when there is only an amount */
	const char *type, *unit; /* of the amount */
	const char *period_type, *period_unit;
};

/* Text may have its type as the last piece of the app's name, which is then cut off. NULL if it has none. */
const struct naming *naming_of_text(char *app);

extern const struct naming naming_of_jfr[JFR_SERIES_COUNT]; /* JFR_CPU serves for any CPU samples */

/* Renames the profile's types: a count, and perhaps an amount. */
int naming_apply(const struct naming *naming, struct profile *profile);

/* Makes time of the counts, when that is what the naming measures. */
int naming_apply_to_text(const struct naming *naming, int64_t period_ns, struct profile *profile);
