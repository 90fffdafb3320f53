/* series_walk() of query.h. */
#include "witness/series/scan.h"

struct walker {
	struct series_walk *walk;
	struct labels labels;
	struct record_samples samples;
	vec_of(struct series_datum) data; /* of the record in hand */
	vec_of(uint32_t) places;	  /* by line: where it was last put in `data` */
};

static int find_line(struct scan *scan, size_t series)
{
	struct walker *walker = scan->context;
	struct texts names = walker->walk->group_by;
	struct labels *labels = &walker->labels;
	const char *own = intern_key(&scan->series, series);
	const char *of_type =
		labels_packed(&scan->type_labels[scan->wanted_count ? MAX(scan->columns[0], 0) : 0]);
	char name[LABEL_NAME_MAX + 1];

	labels->packed.count = labels->count = 0;
	for (size_t i = 0; i < names.count; i++) {
		const char *value = label_spell(names.items[i], name) ? labels_get(own, name) : "";

		if (labels_put(labels, (struct label){ name, *value ? value : labels_get(of_type, name) }) <
		    0)
			return -ENOMEM;
	}

	int line = intern_add(&walker->walk->lines, labels_packed(labels), labels->packed.count);

	if (line < 0 || ((size_t)line == walker->places.count && vec_push(&walker->places, 0) < 0))
		return -ENOMEM;
	return scan->marks.items[series] = line;
}

static int add_group(struct scan *scan, const struct record *record, size_t group, int64_t value)
{
	struct walker *walker = scan->context;
	struct span_link link =
		walker->walk->by_span ? scan->records.groups.items[group].link : (struct span_link){};
	int series = scan->picks.items[group];

	if (walker->walk->by_span && !link.span)
		return 0;

	int line =
		scan->marks.items[series] == NOT_PICKED ? find_line(scan, series) : scan->marks.items[series];

	if (line < 0)
		return line;

	uint32_t *place = &walker->places.items[line];
	struct series_datum *last = *place < walker->data.count ? &walker->data.items[*place] : NULL;

	if (last && last->line == (uint32_t)line && last->link.span == link.span) {
		last->value += value;
		return 0;
	}
	*place = walker->data.count;
	return vec_push(&walker->data,
			(struct series_datum){ line, record->id, link, record->duration_ns, value });
}

static int read_samples(struct scan *scan, const struct record *record)
{
	struct record_samples *samples = &((struct walker *)scan->context)->samples;
	struct reader body;

	return scan_load_symbols(scan) ?: scan_body(scan, record, &body) ?:
		sql_explain(&scan->sql, record_read_stacks(body, scan->symbols.nodes.count, samples) ?:
						record_read_values(body, scan->columns[0], samples));
}

static int64_t sum_kept(const struct scan *scan, size_t first, size_t count)
{
	const struct record_samples *samples = &((struct walker *)scan->context)->samples;
	int64_t sum = 0;

	for (size_t i = first; i < MIN(first + count, samples->values.count); i++)
		sum += scan->kept_stacks[samples->stacks.items[i]] ? samples->values.items[i] : 0;
	return sum;
}

static int walk_record(struct scan *scan, const struct record *record)
{
	struct walker *walker = scan->context;
	bool narrowed = scan->visitor->reads_samples;
	int result = narrowed ? read_samples(scan, record) : 0;

	walker->data.count = 0;
	for (size_t i = 0, first = 0; result == 0 && i < record->group_count; i++) {
		size_t group = record->first_group + i,
		       count = scan->records.groups.items[group].sample_count;

		if (scan->picks.items[group] != NOT_PICKED)
			result = sql_explain(&scan->sql, add_group(scan, record, group,
								   narrowed ? sum_kept(scan, first, count)
									    : scan_total(scan, group, 0)));
		first += count;
	}
	result = result ?: scan_check_labels(scan, &walker->walk->lines);
	vec_for_each(datum, &walker->data)
		result = result ?: walker->walk->visit(walker->walk, datum, scan->sql.error);
	return result;
}

static int walk_block(struct scan *scan)
{
	int result = 0;

	vec_for_each(record, &scan->records.all)
		if (result == 0 && scan_has_picked(scan, record))
			result = walk_record(scan, record);
	return result;
}

static void walker_free(struct walker *walker)
{
	labels_free(&walker->labels);
	record_samples_free(&walker->samples);
	vec_free(&walker->data);
	vec_free(&walker->places);
}

int series_walk(struct series_store *store, const struct series_query *query, struct series_walk *walk,
		struct error *error)
{
	auto_release(walker_free) struct walker walker = { walk };
	struct scan_visitor visitor = { query->types[0] && query_narrows_stacks(query), .block = walk_block };
	struct series_query first_type = *query;

	if (walk->group_by.count > LABELS_MAX)
		return error_set(error, -EINVAL, "cannot group by more than %d labels", LABELS_MAX);
	first_type.types[1] = NULL;
	return scan_run(store, &first_type, &visitor, &walker, error);
}
