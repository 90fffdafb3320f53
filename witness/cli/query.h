/* What `witness query` was asked, and its calls to the hub. */
#pragma once

#include "witness/cli/report.h"
#include "witness/export/remote.h"
#include "witness/series/types.h"

struct query {
	struct remote *hub;
	const char *type, *selector, *out_path, *label;
	int listing; /* the option that asked for one, or 0 */
	int64_t start_ms, end_ms, step_sec;
	json_t *upload_ids, *trace_ids, *span_ids, *group_by;
	struct report_form form;
	struct series_type chosen;
	struct error error;
};

/* Sets `chosen` from `type`, which may be a short name. */
int query_choose_type(struct query *query);

/* Each prints its result. */
int query_types(struct query *query);
int query_labels(struct query *query);
int query_uploads(struct query *query);
int query_totals(struct query *query);
int query_profile(struct query *query);
