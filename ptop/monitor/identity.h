/* What is told of a replica besides its name. Of its environment and its files, only the version leaves. */
#pragma once

#include "ptop/monitor/target.h"
#include "ptop/monitor/view.h"

/* Fills in all but the version and what changes from window to window. */
void identity_describe(const struct target *target, const struct allowlist_entry *entry,
		       struct replica_report *ret);

/* Each says why when there is no version to be had. */
int identity_version_from_environment(const struct candidate *process, const char *variable,
				      struct replica_report *report, struct error *error);
int identity_version_from_file(const struct view *view, const char *path, struct replica_report *report,
			       struct error *error);
