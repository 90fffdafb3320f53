/*
 * Questions to the profile store. Any thread may ask, while uploads go on; each call sees one moment's data,
 * and only that of the query's tenant. -EINVAL is a fault in the query, and -E2BIG asks for a narrower one.
 */
#pragma once

#include <jansson.h>

#include "witness/series/call_tree.h"
#include "witness/series/ids.h"
#include "witness/series/labels.h"

#define SERIES_LISTED_MAX 20000
#define SERIES_POINTS_MAX 200000

struct series_store;

struct texts {
	const char *const *items;
	size_t count;
};

/* Whatever is left zero does not narrow it. */
struct series_query {
	const char *tenant;
	/* Ids as in types.h. A merge has a column for each; the other calls look at the first alone. */
	const char *types[PROFILE_TYPES_MAX];
	struct texts selectors;	  /* any one must match */
	int64_t start_ms, end_ms; /* both included; an upload counts at its own time */
	struct texts upload_ids, trace_ids, span_ids;

	/* These keep only some stacks. */
	struct texts call_site; /* the names of their first frames, from the root */
	const char *function;	/* the name of any frame */
	bool function_is_leaf;
};

/* Lists. They need no type, and know times to within SERIES_SLOT_MS. Each fills a zeroed set. */

#define SERIES_SLOT_MS (5 * 60 * INT64_C(1000))

/* The ids of the types that have data. */
int series_types(struct series_store *store, const struct series_query *query, struct intern *ret,
		 struct error *error);
int series_label_names(struct series_store *store, const struct series_query *query, struct intern *ret,
		       struct error *error);
int series_label_values(struct series_store *store, const struct series_query *query, const char *name,
			struct intern *ret, struct error *error);
/* Packed labels, cut down to `names` unless there are none. */
int series_label_sets(struct series_store *store, const struct series_query *query, struct texts names,
		      struct intern *ret, struct error *error);

/* The keys of such a set in order. Free the array; its texts are the set's. */
int series_sorted(const struct intern *set, struct texts *ret);

/* The times of a tenant's first and last upload, or zeros. */
int series_extent(struct series_store *store, const char *tenant, int64_t ret_ms[2], struct error *error);

/* Merges. */

/* Adds to the tree's columns from `first_column` on, so that two queries can share one tree. */
int series_merge_into(struct series_store *store, const struct series_query *query, struct call_tree *tree,
		      size_t first_column, struct error *error);

/*
 * Sums, with at most `max_nodes` distinct call paths (0 for CALL_TREE_NODES_MAX). The profile has no samples
 * when nothing matches. Divide by `ret_uploads`, which may be NULL, for the mean of a type that is a level.
 */
int series_merge(struct series_store *store, const struct series_query *query, enum frame_detail detail,
		 size_t max_nodes, struct profile **ret, uint64_t *ret_uploads, struct error *error);

/* Totals. Unless stacks are narrowed, these read no samples. */

/* What one upload gave to one line, or one of its spans did. */
struct series_datum {
	uint32_t line;
	struct upload_id upload;
	struct span_link link;
	int64_t duration_ns, value;
};

struct series_walk {
	struct texts group_by;
	bool by_span; /* samples outside any span are then left out */
	int (*visit)(struct series_walk *walk, const struct series_datum *datum, struct error *error);
	void *context;

	struct intern lines; /* packed labels, numbered as they appear; the caller frees them */
};

/* In no order of time. */
int series_walk(struct series_store *store, const struct series_query *query, struct series_walk *walk,
		struct error *error);

struct series_point {
	int64_t time_ms; /* the end of its step; steps are counted from the query's start */
	double sum;
	uint64_t count;		     /* of uploads, or of spans */
	struct series_datum largest; /* an example to open */
	uint32_t line;
};

struct series_line {
	const char *labels; /* packed */
	double sum;
	const struct series_point *points; /* by time; a step without uploads has none */
	size_t point_count;
};

struct series_timeline {
	vec_of(struct series_line) lines; /* largest first */
	vec_of(struct series_point) points;
	struct intern labels;
};

/*
 * Fills a zeroed timeline. With a `step_ms` of 0 a line has one point, so grouping by service_name ranks the
 * services by cost. A function's share over time is the timeline with `function` over the one without.
 */
int series_timeline(struct series_store *store, const struct series_query *query, struct texts group_by,
		    int64_t step_ms, struct series_timeline *ret, struct error *error);
/* Makes each point's example its largest span, where it has any. */
int series_timeline_show_spans(struct series_store *store, const struct series_query *query,
			       struct texts group_by, int64_t step_ms, struct series_timeline *timeline,
			       struct error *error);
void series_timeline_free(struct series_timeline *timeline);

/* The end of the step that holds `time_ms`. */
int64_t series_step_end(const struct series_query *query, int64_t step_ms, int64_t time_ms);

/*
 * The newest `limit`, newest first: [{"id", "time_ms", "duration_sec", "labels": {}, "types": [], "total"}].
 * It needs no type; "total" is that of the query's type, and absent without one.
 */
int series_uploads(struct series_store *store, const struct series_query *query, size_t limit, json_t **ret,
		   struct error *error);

/* One upload with all of its types. -ENOENT when the tenant has none of that id. */
int series_fetch(struct series_store *store, const char *tenant, const char *id, struct profile **ret,
		 struct error *error);

/*
 * When each value of a label such as "version" was in use, by start: [{"service", "value", "first_ms",
 * "last_ms"}]. A value that comes back after SERIES_SLOT_MS without it, while another was in use, as after a
 * rollback, has a second entry. It needs no type.
 */
int series_versions(struct series_store *store, const struct series_query *query, const char *label,
		    json_t **ret, struct error *error);
