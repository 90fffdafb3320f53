/* The one way through the stored data: streams, their series that match, their partitions, their blocks. */
#pragma once

#include "witness/series/query.h"
#include "witness/series/record.h"
#include "witness/series/selector.h"
#include "witness/series/sql.h"
#include "witness/series/symbols.h"
#include "witness/series/types.h"

#define NOT_PICKED (-1)

struct scan;

/* Any may be NULL. Without `block`, only the series are read. Failures are described in `sql.error`. */
struct scan_visitor {
	bool reads_samples;
	int (*series)(struct scan *scan, size_t type, const char *labels, bool has_data);
	int (*block)(struct scan *scan); /* that has a picked group */
	int (*leave_partition)(struct scan *scan);
};

struct scan {
	const struct series_query *query;
	const struct scan_visitor *visitor;
	void *context;
	struct sql sql;
	int64_t start_ms, end_ms;
	char wanted[PROFILE_TYPES_MAX][sizeof(((struct series_type *)0)->id)];
	size_t wanted_count;
	vec_of(struct selector *) selectors;
	struct intern upload_ids, trace_ids, span_ids;

	/* The stream. */
	struct series_type types[PROFILE_TYPES_MAX];
	struct labels type_labels[PROFILE_TYPES_MAX]; /* __name__ and the like */
	int columns[PROFILE_TYPES_MAX];		      /* for each wanted type, or NOT_PICKED */
	struct id_table series_numbers;
	struct intern series;  /* the labels of those that match */
	vec_of(int32_t) marks; /* by series, for the visitor; NOT_PICKED at first */

	/* The partition. These are empty until scan_load_symbols(). */
	int64_t partition;
	struct symbols symbols;
	bool *kept_stacks; /* NULL when all are */

	/* The block. */
	int64_t block;
	struct records records;
	vec_of(int32_t) picks; /* by group: a number in `series`, or NOT_PICKED */
	bool all_picked;
	struct buffer heads, unpacked;
	struct reader bodies;
};

int scan_run(struct series_store *store, const struct series_query *query, const struct scan_visitor *visitor,
	     void *context, struct error *error);

/* Refuses a query whose set of labels has grown too large. */
int scan_check_labels(struct scan *scan, const struct intern *set);

int scan_load_symbols(struct scan *scan);

/* Both last until the next block. Call only one of them for a block, unless the rollup is empty. */
int scan_rollup(struct scan *scan, struct reader *ret);
int scan_body(struct scan *scan, const struct record *record, struct reader *ret);

static inline bool query_narrows_stacks(const struct series_query *query)
{
	return query->call_site.count || query->function;
}

/* Whether any of the record's groups is picked. */
bool scan_has_picked(const struct scan *scan, const struct record *record);

/* A group's total in the wanted type with that index; 0 when the stream lacks the type. */
static inline int64_t scan_total(const struct scan *scan, size_t group, size_t wanted)
{
	int column = wanted < scan->wanted_count ? scan->columns[wanted] : NOT_PICKED;

	return column == NOT_PICKED ? 0
				    : scan->records.totals.items[group * scan->records.type_count + column];
}
