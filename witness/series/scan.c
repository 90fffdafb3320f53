#include "witness/series/scan.h"

#include "witness/series/block.h"
#include "witness/series/stack_filter.h"
#include "witness/series/store.h"

#define SELECTORS_MAX 16
#define LABELS_SIZE_MAX (128 * MIB)

static int read_selectors(struct scan *scan, struct error *error)
{
	struct texts texts = scan->query->selectors;
	int result = 0;

	if (texts.count > SELECTORS_MAX)
		return error_set(error, -EINVAL, "more than the limit of %d selectors", SELECTORS_MAX);
	for (size_t i = 0; result == 0 && i < texts.count; i++) {
		result = vec_push(&scan->selectors, NULL);
		if (result < 0)
			return profile_explain(result, error);
		result = selector_parse(texts.items[i] ?: "", &scan->selectors.items[i], error);
	}
	return result;
}

static int read_link_ids(struct scan *scan, struct error *error)
{
	struct texts traces = scan->query->trace_ids, spans = scan->query->span_ids;
	struct span_link link;

	for (size_t i = 0; i < traces.count; i++) {
		if (!trace_id_parse(traces.items[i], &link))
			return error_set(error, -EINVAL, "'%.80s' is not a trace id of 32 hex digits",
					 traces.items[i]);
		if (intern_add(&scan->trace_ids, link.trace, sizeof(link.trace)) < 0)
			return profile_explain(-ENOMEM, error);
	}
	for (size_t i = 0; i < spans.count; i++) {
		if (!span_id_parse(spans.items[i], &link))
			return error_set(error, -EINVAL, "'%.80s' is not a span id of 16 hex digits",
					 spans.items[i]);
		if (intern_add(&scan->span_ids, &link.span, sizeof(link.span)) < 0)
			return profile_explain(-ENOMEM, error);
	}
	return 0;
}

/* An upload's id holds its time, so asking for some also narrows the range. */
static int read_range(struct scan *scan, struct error *error)
{
	const struct series_query *query = scan->query;
	int64_t first_ms = INT64_MAX, last_ms = 0;

	scan->start_ms = query->start_ms;
	scan->end_ms = query->end_ms ?: INT64_MAX;
	if (scan->start_ms < 0 || scan->start_ms > scan->end_ms)
		return error_set(error, -EINVAL, "the range must start after 1970, and not after its end");
	for (size_t i = 0; i < query->upload_ids.count; i++) {
		struct upload_id id;

		if (!upload_id_parse(query->upload_ids.items[i], &id))
			return error_set(error, -EINVAL, "'%.80s' is not the id of an upload",
					 query->upload_ids.items[i]);
		if (intern_add(&scan->upload_ids, &id, sizeof(id)) < 0)
			return profile_explain(-ENOMEM, error);
		first_ms = MIN(first_ms, id.time_ms);
		last_ms = MAX(last_ms, id.time_ms);
	}
	if (query->upload_ids.count) {
		scan->start_ms = MAX(scan->start_ms, first_ms);
		scan->end_ms = MIN(scan->end_ms, last_ms);
	}
	return 0;
}

static int read_query(struct scan *scan, struct error *error)
{
	for (size_t i = 0; i < PROFILE_TYPES_MAX && scan->query->types[i]; i++) {
		struct series_type type;

		if (series_type_parse(scan->query->types[i], &type, error) < 0)
			return -EINVAL;
		memcpy(scan->wanted[scan->wanted_count++], type.id, sizeof(type.id));
	}
	return read_selectors(scan, error) ?: read_link_ids(scan, error) ?: read_range(scan, error);
}

static int matches(struct scan *scan, size_t type, const char *labels)
{
	int result = scan->selectors.count == 0;

	vec_for_each(selector, &scan->selectors)
		result = result
				 ?: selector_matches(*selector, labels_packed(&scan->type_labels[type]),
						     labels, scan->sql.error);
	return result;
}

static int describe_type(struct scan *scan, size_t index, const char *service)
{
	const struct series_type *type = &scan->types[index];
	const struct label all[] = {
		{ "__name__", type->parts[TYPE_NAME] },
		{ "__period_type__", type->parts[TYPE_PERIOD] },
		{ "__period_unit__", type->parts[TYPE_PERIOD_UNIT] },
		{ "__profile_type__", type->id },
		{ "__service_name__", service },
		{ "__type__", type->parts[TYPE_SAMPLE] },
		{ "__unit__", type->parts[TYPE_UNIT] },
		{ LABEL_SERVICE, service },
	};
	int result = 0;

	for (size_t i = 0; result == 0 && i < ARRAY_SIZE(all); i++)
		result = labels_set(&scan->type_labels[index], all[i].name, all[i].value, scan->sql.error);
	return result;
}

/* Returns a bit for each of the stream's types that is wanted and that the selectors might match. */
static int choose_types(struct scan *scan, const char *service, const char *ids)
{
	int count = series_types_parse(ids, scan->types, scan->sql.error), bits = 0;

	if (count <= 0)
		return sql_explain(&scan->sql, -EUCLEAN);
	scan->records.type_count = count;
	for (size_t wanted = 0; wanted < scan->wanted_count; wanted++)
		scan->columns[wanted] = NOT_PICKED;
	for (int type = 0; type < count; type++) {
		bool is_wanted = scan->wanted_count == 0;

		for (size_t wanted = 0; wanted < scan->wanted_count; wanted++) {
			if (equals(scan->wanted[wanted], scan->types[type].id)) {
				scan->columns[wanted] = type;
				is_wanted = true;
			}
		}

		int result = is_wanted ? describe_type(scan, type, service) ?: matches(scan, type, NULL) : 0;

		if (result < 0)
			return result;
		bits |= result << type;
	}
	return bits;
}

int scan_check_labels(struct scan *scan, const struct intern *set)
{
	if (set->keys.count > LABELS_SIZE_MAX)
		return error_set(
			scan->sql.error, -E2BIG,
			"the labels that match take more than the limit of %zu MiB; narrow the selector or the range",
			LABELS_SIZE_MAX / MIB);
	return 0;
}

static int consider_series(struct scan *scan, unsigned int type_bits, sqlite3_stmt *row)
{
	const char *labels = sqlite3_column_blob(row, 2);
	size_t size = sqlite3_column_bytes(row, 2);
	bool chosen = false;

	if (size < 2 || labels[size - 1] || labels[size - 2])
		return sql_explain(&scan->sql, -EUCLEAN);
	for (size_t type = 0; type < scan->records.type_count; type++) {
		int result = type_bits >> type & 1 ? matches(scan, type, labels) : 0;

		chosen |= result > 0;
		if (result > 0 && scan->visitor->series)
			result = scan->visitor->series(scan, type, labels,
						       sqlite3_column_int(row, 1) >> type & 1);
		if (result < 0)
			return result;
	}
	if (!chosen || !scan->visitor->block)
		return 0;

	int number = intern_add(&scan->series, labels, size);

	if (number < 0 || vec_push(&scan->marks, NOT_PICKED) < 0 ||
	    id_table_add(&scan->series_numbers, sqlite3_column_int64(row, 0), number) < 0)
		return sql_explain(&scan->sql, -ENOMEM);
	return scan_check_labels(scan, &scan->series);
}

static int choose_series(struct scan *scan, int64_t stream, unsigned int type_bits)
{
	auto_rows sqlite3_stmt *rows = NULL;
	int result = sql_start(
		&scan->sql,
		"SELECT id, type_bits, labels FROM series WHERE stream = ?1 AND last_ms >= ?2 AND first_ms <= ?3",
		SQL_VALUES(SQL_INT(stream), SQL_INT(scan->start_ms), SQL_INT(scan->end_ms)), &rows);

	id_table_free(&scan->series_numbers);
	intern_free(&scan->series);
	scan->marks.count = 0;
	while (result == 0 && (result = database_step(rows, scan->sql.error)) > 0)
		result = consider_series(scan, type_bits, rows);
	return result;
}

static bool allows(const struct intern *ids, const void *id, size_t size)
{
	return intern_count(ids) == 0 || intern_find(ids, id, size) >= 0;
}

/* Returns how many groups are picked. */
static size_t pick_groups(struct scan *scan)
{
	size_t picked = 0;

	vec_for_each(record, &scan->records.all) {
		bool wanted = record->id.time_ms >= scan->start_ms && record->id.time_ms <= scan->end_ms &&
			      allows(&scan->upload_ids, &record->id, sizeof(record->id));

		for (size_t i = record->first_group; i < record->first_group + record->group_count; i++) {
			const struct record_group *group = &scan->records.groups.items[i];
			bool fits = wanted &&
				    allows(&scan->span_ids, &group->link.span, sizeof(group->link.span)) &&
				    allows(&scan->trace_ids, group->link.trace, sizeof(group->link.trace));

			scan->picks.items[i] =
				fits ? id_table_find(&scan->series_numbers, group->series) : NOT_PICKED;
			picked += scan->picks.items[i] != NOT_PICKED;
		}
	}
	return picked;
}

bool scan_has_picked(const struct scan *scan, const struct record *record)
{
	for (size_t i = 0; i < record->group_count; i++)
		if (scan->picks.items[record->first_group + i] != NOT_PICKED)
			return true;
	return false;
}

static int scan_block(struct scan *scan, sqlite3_stmt *row)
{
	struct reader heads;
	int result = block_column(row, 2, &scan->heads, &heads) ?: records_read(&scan->records, heads);

	result = sql_explain(&scan->sql, result ?: vec_reserve(&scan->picks, scan->records.groups.count));
	if (result < 0)
		return result;

	size_t picked = pick_groups(scan);

	scan->block = sqlite3_column_int64(row, 1);
	scan->bodies = (struct reader){};
	scan->all_picked = picked == scan->records.groups.count;
	return picked ? scan->visitor->block(scan) : 0;
}

static void forget_symbols(struct scan *scan)
{
	symbols_free(&scan->symbols);
	free(take_pointer(scan->kept_stacks));
}

static int scan_partition(struct scan *scan, int64_t partition)
{
	auto_rows sqlite3_stmt *rows = NULL;
	int result = sql_start(&scan->sql,
			       "SELECT packed, id, heads FROM blocks "
			       "WHERE " IN_PARTITION " AND last_ms >= ?2 AND first_ms <= ?3",
			       SQL_VALUES(SQL_INT(partition), SQL_INT(scan->start_ms), SQL_INT(scan->end_ms)),
			       &rows);

	scan->partition = partition;
	while (result == 0 && (result = database_step(rows, scan->sql.error)) > 0)
		result = scan_block(scan, rows);
	if (result == 0 && scan->visitor->leave_partition)
		result = scan->visitor->leave_partition(scan);
	forget_symbols(scan);
	return result;
}

static int scan_stream(struct scan *scan, sqlite3_stmt *row)
{
	auto_rows sqlite3_stmt *rows = NULL;
	int64_t stream = sqlite3_column_int64(row, 0);
	int bits = choose_types(scan, database_text(row, 1), database_text(row, 2));
	int result = bits <= 0 ? bits : choose_series(scan, stream, bits);

	if (bits <= 0 || result < 0 || !scan->marks.count)
		return result;
	result =
		sql_start(&scan->sql,
			  "SELECT id FROM partitions WHERE stream = ?1 AND "
			  "(arrived_ms IS NULL OR (last_ms >= ?2 AND first_ms <= ?3)) ORDER BY id",
			  SQL_VALUES(SQL_INT(stream), SQL_INT(scan->start_ms), SQL_INT(scan->end_ms)), &rows);
	while (result == 0 && (result = database_step(rows, scan->sql.error)) > 0)
		result = scan_partition(scan, sqlite3_column_int64(rows, 0));
	return result;
}

/* While this statement is open, every other sees the same moment's data. */
static int scan_streams(struct scan *scan)
{
	auto_rows sqlite3_stmt *rows = NULL;
	int result = sql_start(&scan->sql, "SELECT id, service, types FROM streams WHERE tenant = ?1",
			       SQL_VALUES(SQL_TEXT(scan->query->tenant)), &rows);

	while (result == 0 && (result = database_step(rows, scan->sql.error)) > 0)
		result = scan_stream(scan, rows);
	return result;
}

static void scan_free(struct scan *scan)
{
	sql_close(&scan->sql);
	vec_for_each(selector, &scan->selectors)
		selector_free(*selector);
	vec_free(&scan->selectors);
	intern_free(&scan->upload_ids);
	intern_free(&scan->trace_ids);
	intern_free(&scan->span_ids);
	for (size_t i = 0; i < PROFILE_TYPES_MAX; i++)
		labels_free(&scan->type_labels[i]);
	id_table_free(&scan->series_numbers);
	intern_free(&scan->series);
	vec_free(&scan->marks);
	records_free(&scan->records);
	vec_free(&scan->picks);
	vec_free(&scan->heads);
	vec_free(&scan->unpacked);
}

int scan_run(struct series_store *store, const struct series_query *query, const struct scan_visitor *visitor,
	     void *context, struct error *error)
{
	auto_release(scan_free) struct scan scan = { .query = query, .visitor = visitor, .context = context };
	enum series_lane lane = visitor->reads_samples ? LANE_SAMPLES : LANE_HEADS;
	int result = read_query(&scan, error);

	if (result < 0)
		return result;
	series_store_enter(store, lane);
	result = sql_open(&scan.sql, series_store_directory(store), error) ?: scan_streams(&scan);
	series_store_leave(store, lane);
	return result;
}

int scan_load_symbols(struct scan *scan)
{
	auto_buffer struct buffer scratch = {};
	auto_rows sqlite3_stmt *rows = NULL;
	struct reader bytes;

	if (scan->symbols.nodes.count)
		return 0;

	int result =
		sql_start(&scan->sql, "SELECT packed, symbols FROM blocks WHERE " IN_PARTITION " ORDER BY id",
			  SQL_VALUES(SQL_INT(scan->partition)), &rows);

	while (result == 0 && (result = database_step(rows, scan->sql.error)) > 0)
		result = sql_explain(&scan->sql,
				     block_column(rows, 1, &scratch, &bytes)
					     ?: symbol_sections_read(&scan->symbols.sections, bytes));
	result = result ?: sql_explain(&scan->sql, symbols_index(&scan->symbols));
	if (result < 0 || !query_narrows_stacks(scan->query))
		return result;
	return sql_explain(&scan->sql, stack_filter_apply(&scan->symbols, scan->query, &scan->kept_stacks));
}

/* SQLite reads every column that a statement names, so each of the large ones has its own. */
static int load_column(struct scan *scan, const char *statement, struct reader *ret)
{
	auto_rows sqlite3_stmt *row = NULL;
	int result = sql_start(&scan->sql, statement, SQL_VALUES(SQL_INT(scan->block)), &row)
			     ?: database_step(row, scan->sql.error);

	if (result < 0)
		return result;
	result = result ? block_column(row, 1, &scan->unpacked, ret) : -EUCLEAN;
	if (result == 0 && ret->at != scan->unpacked.items) {
		scan->unpacked.count = 0;
		result = buffer_append(&scan->unpacked, ret->at, reader_left(ret));
		*ret = reader_over(scan->unpacked.items, scan->unpacked.count);
	}
	return sql_explain(&scan->sql, result);
}

int scan_rollup(struct scan *scan, struct reader *ret)
{
	return load_column(scan, "SELECT packed, rollup FROM blocks WHERE id = ?1", ret);
}

int scan_body(struct scan *scan, const struct record *record, struct reader *ret)
{
	int result = scan->bodies.at ? 0
				     : load_column(scan, "SELECT packed, bodies FROM blocks WHERE id = ?1",
						   &scan->bodies);

	if (result == 0)
		*ret = record_body(record, scan->bodies);
	return result;
}
