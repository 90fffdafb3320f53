/*
 * Samples are summed by stack within each partition, which is only arithmetic. Then each stack that has a
 * sum is placed in the result's tree with one lookup, since its parent has been placed before it.
 */
#include "witness/series/scan.h"
#include "witness/series/store.h"

#define SMALL_RESULT_NODES (CALL_TREE_NODES_MAX / 4)
#define LIVE UINT32_MAX

struct frame_run {
	uint32_t first, count;
};

struct merge {
	struct call_tree *tree;
	size_t first_column;
	struct record_samples samples;

	/* For the partition. */
	int64_t *sums; /* by stack, then wanted type */
	uint32_t *function_ids;
	struct frame_run *runs; /* by location */
	vec_of(uint32_t) frames;
	vec_of(struct profile_line) lines;
};

static int add_string(struct merge *merge, const struct symbols *symbols, uint32_t id)
{
	const char *text = symbols->strings.items[id];

	return intern_add(&merge->tree->frames->strings, text, strlen(text));
}

static int add_function(struct merge *merge, const struct symbols *symbols, uint32_t id)
{
	const struct profile_function *in = &symbols->functions.items[id];

	if (merge->function_ids[id])
		return merge->function_ids[id] - 1;

	int name = add_string(merge, symbols, in->name), file = add_string(merge, symbols, in->file);
	int system_name = add_string(merge, symbols, in->system_name);
	int function = name < 0 || file < 0 || system_name < 0
			       ? -ENOMEM
			       : profile_add_function(merge->tree->frames,
						      &(struct profile_function){ name, system_name, file,
										  in->start_line });

	merge->function_ids[id] = MAX(function + 1, 0);
	return function;
}

static int add_mapping(struct merge *merge, const struct symbols *symbols, uint32_t id, uint32_t *ret)
{
	*ret = PROFILE_NO_MAPPING;
	if (id >= symbols->mappings.count)
		return 0;

	const struct profile_mapping *in = &symbols->mappings.items[id];
	/* Only lines need to tell one build from another. */
	int mapping = profile_add_mapping(
		merge->tree->frames, symbols->strings.items[in->file],
		merge->tree->detail == DETAIL_LINES ? symbols->strings.items[in->build_id] : "");

	*ret = mapping;
	return MIN(mapping, 0);
}

/* The frame with that number or, at DETAIL_LINES, the whole location. */
static int add_frame(struct merge *merge, const struct symbols *symbols,
		     const struct symbol_location *location, size_t frame)
{
	struct profile *out = merge->tree->frames;
	bool whole = merge->tree->detail == DETAIL_LINES;
	size_t count = whole ? location->line_count : MIN(location->line_count, 1);
	char scratch[PROFILE_STRING_MAX + 1];
	uint32_t mapping;

	if (merge->tree->detail == DETAIL_NAMES) {
		const char *name = symbols_frame_name(symbols, location, frame, scratch);

		return profile_add_named_location(out, PROFILE_NO_MAPPING, name, strlen(name));
	}
	if (add_mapping(merge, symbols, location->mapping, &mapping) < 0 ||
	    vec_reserve(&merge->lines, count) < 0)
		return -ENOMEM;
	for (size_t i = 0; i < count; i++) {
		struct profile_line line =
			symbols_frame_line(symbols, location, whole ? count - 1 - i : frame);
		int function = add_function(merge, symbols, line.function);

		if (function < 0)
			return function;
		merge->lines.items[i] = (struct profile_line){ function, whole ? line.line : 0 };
	}
	return profile_add_location(out, mapping, whole ? location->file_offset : 0, merge->lines.items,
				    count);
}

static int convert_location(struct merge *merge, const struct symbols *symbols, uint32_t id)
{
	const struct symbol_location *location = &symbols->locations.items[id];
	size_t count = merge->tree->detail == DETAIL_LINES ? 1 : symbols_frame_count(location);

	merge->runs[id] = (struct frame_run){ merge->frames.count, count };
	for (size_t i = 0; i < count; i++) {
		int frame = add_frame(merge, symbols, location, i);

		if (frame < 0 || vec_push(&merge->frames, frame) < 0)
			return -ENOMEM;
	}
	return 0;
}

static int place_call(struct merge *merge, const struct symbols *symbols, int place, uint32_t location)
{
	const struct frame_run *run = &merge->runs[location];

	if (!run->count && convert_location(merge, symbols, location) < 0)
		return -ENOMEM;
	for (size_t i = 0; i < run->count && place >= 0; i++)
		place = call_tree_child(merge->tree, place, merge->frames.items[run->first + i]);
	return place;
}

/* Marks with LIVE each stack that has a sum, or that leads to one. */
static void mark_live(const struct scan *scan, const struct merge *merge, uint32_t *places)
{
	for (size_t id = scan->symbols.nodes.count; id-- > 0;) {
		int64_t *sums = merge->sums + id * scan->wanted_count;

		for (size_t i = 0; i < scan->wanted_count; i++) {
			sums[i] = !scan->kept_stacks || scan->kept_stacks[id] ? sums[i] : 0;
			places[id] = sums[i] ? LIVE : places[id];
		}
		places[scan->symbols.nodes.items[id].parent] |= places[id];
	}
}

static int place_stacks(const struct scan *scan, struct merge *merge)
{
	const struct symbols *symbols = &scan->symbols;
	struct call_tree *tree = merge->tree;
	auto_free uint32_t *places = calloc(symbols->nodes.count, sizeof(*places));
	uint32_t main_mapping;

	merge->function_ids = calloc(symbols->functions.count + 1, sizeof(*merge->function_ids));
	merge->runs = calloc(symbols->locations.count + 1, sizeof(*merge->runs));
	if (!places || !merge->function_ids || !merge->runs ||
	    (tree->detail != DETAIL_NAMES && add_mapping(merge, symbols, 0, &main_mapping) < 0))
		return -ENOMEM;
	mark_live(scan, merge, places);
	for (size_t id = 0; id < symbols->nodes.count; id++) {
		struct symbol_node node = symbols->nodes.items[id];

		if (!places[id])
			continue;

		int place =
			id ? place_call(merge, symbols, places[node.parent], node.location) : CALL_TREE_ROOT;

		if (place < 0)
			return place;
		places[id] = place;
		for (size_t i = 0; i < scan->wanted_count; i++)
			tree->values.items[place * tree->columns + merge->first_column + i] +=
				merge->sums[id * scan->wanted_count + i];
	}
	return 0;
}

static void forget_partition(struct merge *merge)
{
	free(take_pointer(merge->sums));
	free(take_pointer(merge->function_ids));
	free(take_pointer(merge->runs));
	merge->frames.count = 0;
}

static int leave_partition(struct scan *scan)
{
	struct merge *merge = scan->context;
	int result = merge->sums ? place_stacks(scan, merge) : 0;

	forget_partition(merge);
	return sql_explain(&scan->sql, result ?: call_tree_bound(merge->tree));
}

static void add_run(struct merge *merge, int64_t *sums, size_t stride, size_t first, size_t count)
{
	const uint32_t *stacks = merge->samples.stacks.items;
	const int64_t *values = merge->samples.values.items;

	for (size_t i = first; i < MIN(first + count, merge->samples.values.count); i++)
		sums[stacks[i] * stride] += values[i];
}

/* With no record, the body is a rollup, and all of it counts. */
static int add_body(struct scan *scan, const struct record *record, struct reader body)
{
	struct merge *merge = scan->context;
	int result = record_read_stacks(body, scan->symbols.nodes.count, &merge->samples);

	for (size_t i = 0; result == 0 && i < scan->wanted_count; i++) {
		if (scan->columns[i] == NOT_PICKED)
			continue;
		result = record_read_values(body, scan->columns[i], &merge->samples);
		if (!record)
			add_run(merge, merge->sums + i, scan->wanted_count, 0, merge->samples.values.count);
		for (size_t group = 0, first = 0; record && group < record->group_count; group++) {
			size_t count = scan->records.groups.items[record->first_group + group].sample_count;

			if (scan->picks.items[record->first_group + group] != NOT_PICKED)
				add_run(merge, merge->sums + i, scan->wanted_count, first, count);
			first += count;
		}
	}
	return sql_explain(&scan->sql, result);
}

/* No value is negative, so no sum overflows unless a total does. */
static int count_record(struct scan *scan, const struct record *record)
{
	struct merge *merge = scan->context;
	struct profile *profile = merge->tree->frames;
	int64_t time_ns = record->id.time_ms * (int64_t)NS_PER_MS;

	merge->tree->uploads++;
	profile->time_ns = MIN(profile->time_ns ?: time_ns, time_ns);
	profile->period = MAX(profile->period, record->period);
	profile->duration_ns += MIN(record->duration_ns, INT64_MAX - profile->duration_ns);
	for (size_t group = record->first_group; group < record->first_group + record->group_count; group++) {
		for (size_t i = 0; i < scan->wanted_count && scan->picks.items[group] != NOT_PICKED; i++) {
			int64_t *total = &merge->tree->totals[merge->first_column + i];

			if (__builtin_add_overflow(*total, scan_total(scan, group, i), total))
				return error_set(
					scan->sql.error, -ERANGE,
					"the values add up to more than 63 bits can hold; narrow the query");
		}
	}
	return 0;
}

static int add_block(struct scan *scan)
{
	struct merge *merge = scan->context;
	struct reader rollup = {}, body;
	int result = scan_load_symbols(scan);

	if (result == 0 && !merge->sums) {
		merge->sums = calloc(scan->symbols.nodes.count * scan->wanted_count, sizeof(*merge->sums));
		result = merge->sums ? 0 : sql_explain(&scan->sql, -ENOMEM);
	}
	if (result == 0 && scan->all_picked && scan->records.all.count > 1)
		result = scan_rollup(scan, &rollup);
	vec_for_each(record, &scan->records.all) {
		if (result < 0 || !scan_has_picked(scan, record))
			continue;
		result = count_record(scan, record);
		if (result == 0 && !reader_left(&rollup))
			result = scan_body(scan, record, &body) ?: add_body(scan, record, body);
	}
	return result == 0 && reader_left(&rollup) ? add_body(scan, NULL, rollup) : result;
}

static void merge_free(struct merge *merge)
{
	forget_partition(merge);
	record_samples_free(&merge->samples);
	vec_free(&merge->frames);
	vec_free(&merge->lines);
}

int series_merge_into(struct series_store *store, const struct series_query *query, struct call_tree *tree,
		      size_t first_column, struct error *error)
{
	static const struct scan_visitor visitor = { true, NULL, add_block, leave_partition };
	auto_release(merge_free) struct merge merge = { tree, first_column };

	if (!query->types[0])
		return error_set(error, -EINVAL, "give a profile type");
	return scan_run(store, query, &visitor, &merge, error);
}

static int add_types(struct profile *profile, const struct series_query *query, size_t count,
		     struct error *error)
{
	struct series_type type;

	for (size_t i = 0; i < count; i++) {
		if (series_type_parse(query->types[i], &type, error) < 0)
			return -EINVAL;

		int period = profile_add_string(profile, type.parts[TYPE_PERIOD]);
		int unit = profile_add_string(profile, type.parts[TYPE_PERIOD_UNIT]);

		if (period < 0 || unit < 0 ||
		    profile_add_type(profile, type.parts[TYPE_SAMPLE], type.parts[TYPE_UNIT]) < 0)
			return profile_explain(-ENOMEM, error);
		profile->period_type = (struct profile_type){ period, unit };
	}
	return 0;
}

static int merge_to_profile(struct series_store *store, const struct series_query *query,
			    enum frame_detail detail, size_t max_nodes, struct profile **ret,
			    uint64_t *ret_uploads, struct error *error)
{
	auto_call_tree struct call_tree tree = {};
	size_t count = 1;

	while (count < PROFILE_TYPES_MAX && query->types[count])
		count++;
	if (call_tree_start(&tree, detail, count) < 0)
		return profile_explain(-ENOMEM, error);

	int result = series_merge_into(store, query, &tree, 0, error)
			     ?: add_types(tree.frames, query, count, error);

	if (result < 0)
		return result;
	result = call_tree_prune(&tree, MIN(max_nodes ?: SIZE_MAX, CALL_TREE_NODES_MAX))
			 ?: call_tree_make_samples(&tree);
	if (result < 0)
		return profile_explain(result, error);
	if (ret_uploads)
		*ret_uploads = tree.uploads;
	*ret = take_pointer(tree.frames);
	return 0;
}

int series_merge(struct series_store *store, const struct series_query *query, enum frame_detail detail,
		 size_t max_nodes, struct profile **ret, uint64_t *ret_uploads, struct error *error)
{
	bool is_large = detail == DETAIL_LINES || !max_nodes || max_nodes > SMALL_RESULT_NODES;

	if (is_large)
		series_store_enter(store, LANE_LARGE_RESULTS);

	int result = merge_to_profile(store, query, detail, max_nodes, ret, ret_uploads, error);

	if (is_large)
		series_store_leave(store, LANE_LARGE_RESULTS);
	return result;
}
