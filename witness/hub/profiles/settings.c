#include "witness/hub/profiles/settings.h"

#include "common/text.h"
#include "witness/series/labels.h"

int profiles_set_retention(sqlite3 *control, struct sql *sql, struct actor actor, const char *service,
			   int64_t seconds)
{
	struct error detail;

	if (service &&
	    (!*service || strlen(service) > LABEL_VALUE_MAX || !text_is_clean(service, strlen(service))))
		return error_set(sql->error, -EINVAL, "that cannot be the name of a service");
	error_format(&detail, "%s%s: %s%s", service ? "service " : "the tenant", service ?: "",
		     seconds ? NUMBER(seconds) : "default", seconds ? " s" : "");
	return settings_set_retention(sql, actor.tenant, service, seconds)
		       ?: audit_record(control, actor, "profiles.retention", detail.text, sql->error);
}

int profiles_set_limits(sqlite3 *control, struct sql *sql, struct actor actor, int64_t series_max,
			int64_t disk_mib)
{
	struct series_usage usage = {};
	struct error detail;
	int result = settings_set_limits(sql, actor.tenant, series_max, disk_mib * MIB)
			     ?: settings_read_usage(sql, actor.tenant, &usage);

	if (result < 0)
		return result;
	error_format(&detail, "%s series, %s MiB", NUMBER(usage.series_max), NUMBER(usage.bytes_max / MIB));
	return audit_record(control, actor, "profiles.limits", detail.text, sql->error);
}
