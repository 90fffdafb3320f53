/* The methods that give totals over time. */
#include <math.h>

#include "witness/hub/profiles/querier.h"

#define DEFAULT_STEP_MS 15000
#define STEP_SEC_MAX (3650.0 * 86400)
#define WHOLE_RANGE (-1)
#define HEAT_ROWS 20
#define HEAT_SLOTS_MAX 20000

struct heat_slot {
	uint32_t line;
	int64_t time_ms;
	int32_t counts[HEAT_ROWS];
	struct series_datum largest[HEAT_ROWS];
};

struct heat_line {
	uint32_t line;
	double sum;
	size_t first_slot, slot_count;
};

struct heatmap {
	const struct series_query *query;
	int64_t step_ms, lowest, highest;
	struct series_walk walk;
	struct intern places;
	vec_of(struct heat_slot) slots;
	vec_of(struct heat_line) lines;
};

static int read_step(struct asking *asking, double step_sec, int64_t *ret_ms)
{
	if (step_sec == WHOLE_RANGE) {
		*ret_ms = 0;
		return 0;
	}
	if (!(step_sec >= 0 && step_sec <= STEP_SEC_MAX))
		return error_set(asking->error, -EINVAL, "the step must be a positive number of seconds");
	*ret_ms = step_sec > 0 ? MAX(llround(step_sec * 1000), 1) : DEFAULT_STEP_MS;
	return 0;
}

static bool wants_examples(Querier__ExemplarType type)
{
	return type == QUERIER__EXEMPLAR_TYPE__EXEMPLAR_TYPE_INDIVIDUAL ||
	       type == QUERIER__EXEMPLAR_TYPE__EXEMPLAR_TYPE_SPAN;
}

static void fill_example(struct asking *asking, const struct series_datum *datum, Querier__Exemplar *out)
{
	out->timestamp = datum->upload.time_ms;
	out->value = datum->value;
	out->profile_id = asking_copy(asking, upload_id_text(datum->upload).text);
	out->span_id = asking_copy(asking, span_id_text(&datum->link).text);
	out->trace_id = asking_copy(asking, trace_id_text(&datum->link).text);
}

static void fill_point(struct asking *asking, const Querier__TimelineRequest *request,
		       const struct series_point *point, Querier__Point *out)
{
	bool is_mean = request->aggregation == QUERIER__AGGREGATION__TIME_SERIES_AGGREGATION_TYPE_AVERAGE;

	out->timestamp = point->time_ms;
	out->value = is_mean ? point->sum / (double)point->count : point->sum;
	if (!wants_examples(request->exemplar_type) ||
	    (request->exemplar_type == QUERIER__EXEMPLAR_TYPE__EXEMPLAR_TYPE_SPAN &&
	     !point->largest.link.span))
		return;
	out->exemplars = asking_new_messages(asking, &querier__exemplar__descriptor, ++out->n_exemplars);
	if (out->exemplars)
		fill_example(asking, &point->largest, out->exemplars[0]);
}

int querier_timeline(struct asking *asking, const void *message)
{
	const Querier__TimelineRequest *request = message;
	Querier__TimelineResponse response = QUERIER__TIMELINE_RESPONSE__INIT;
	struct series_query query = query_of(asking, request);
	struct texts group_by = texts_of(request, group_by);
	auto_release(series_timeline_free) struct series_timeline timeline = {};
	int64_t step_ms;
	int result = read_step(asking, request->step, &step_ms)
			     ?: asking_call_site(asking, request->stack_trace_selector, &query);

	result =
		result ?: series_timeline(asking->store, &query, group_by, step_ms, &timeline, asking->error);
	if (result == 0 && request->exemplar_type == QUERIER__EXEMPLAR_TYPE__EXEMPLAR_TYPE_SPAN)
		result = series_timeline_show_spans(asking->store, &query, group_by, step_ms, &timeline,
						    asking->error);
	if (result < 0)
		return result;
	response.n_series = MIN(timeline.lines.count, request->limit > 0 ? (size_t)request->limit : SIZE_MAX);
	response.series = asking_new_messages(asking, &querier__timeline__descriptor, response.n_series);
	for (size_t i = 0; response.series && i < response.n_series; i++) {
		const struct series_line *line = &timeline.lines.items[i];
		Querier__Timeline *out = response.series[i];

		out->labels = asking_labels(asking, line->labels, &out->n_labels);
		out->n_points = line->point_count;
		out->points = asking_new_messages(asking, &querier__point__descriptor, out->n_points);
		for (size_t point = 0; out->points && point < out->n_points; point++)
			fill_point(asking, request, &line->points[point], out->points[point]);
	}
	return asking_reply(asking, &response.base);
}

static int widen(struct series_walk *walk, const struct series_datum *datum, struct error *error)
{
	struct heatmap *map = walk->context;

	(void)error;
	map->lowest = MIN(map->lowest, datum->value);
	map->highest = MAX(map->highest, datum->value);
	return 0;
}

static double row_height(const struct heatmap *map)
{
	return (double)MAX(map->highest - map->lowest, 1) / HEAT_ROWS;
}

static int count(struct series_walk *walk, const struct series_datum *datum, struct error *error)
{
	struct heatmap *map = walk->context;
	int64_t key[] = { datum->line, series_step_end(map->query, map->step_ms, datum->upload.time_ms) };
	int place = intern_add(&map->places, key, sizeof(key));
	/* What arrived since the first pass may lie outside its range. */
	size_t row = MIN(MAX((double)(datum->value - map->lowest) / row_height(map), 0), HEAT_ROWS - 1);

	if (place >= HEAT_SLOTS_MAX)
		return error_set(
			error, -E2BIG,
			"the heat map would have more than the limit of %d slots; take a longer step or fewer groups",
			HEAT_SLOTS_MAX);
	if (place < 0 ||
	    ((size_t)place == map->slots.count &&
	     vec_push(&map->slots, (struct heat_slot){ datum->line, key[1] }) < 0) ||
	    (datum->line == map->lines.count && vec_push(&map->lines, (struct heat_line){ datum->line }) < 0))
		return profile_explain(-ENOMEM, error);

	struct heat_slot *slot = &map->slots.items[place];

	if (!slot->counts[row]++ || datum->value > slot->largest[row].value)
		slot->largest[row] = *datum;
	map->lines.items[datum->line].sum += (double)datum->value;
	return 0;
}

static int by_line_and_time(const void *left, const void *right)
{
	const struct heat_slot *a = left, *b = right;

	return compare_numbers(a->line, b->line) ?: compare_numbers(a->time_ms, b->time_ms);
}

static int largest_first(const void *left, const void *right)
{
	const struct heat_line *a = left, *b = right;

	return compare_numbers(b->sum, a->sum) ?: compare_numbers(a->line, b->line);
}

static int measure(struct asking *asking, struct heatmap *map)
{
	int result = series_walk(asking->store, map->query, &map->walk, asking->error);

	intern_free(&map->walk.lines);
	map->walk.visit = count;
	if (result == 0 && map->lowest <= map->highest)
		result = series_walk(asking->store, map->query, &map->walk, asking->error);
	if (result < 0)
		return result;
	vec_sort(&map->slots, by_line_and_time);
	for (size_t i = map->slots.count; i-- > 0;) {
		map->lines.items[map->slots.items[i].line].first_slot = i;
		map->lines.items[map->slots.items[i].line].slot_count++;
	}
	vec_sort(&map->lines, largest_first);
	return 0;
}

static void fill_slot(struct asking *asking, struct heat_slot *slot, bool with_examples,
		      Querier__HeatmapSlot *out)
{
	size_t filled = 0;

	out->timestamp = slot->time_ms;
	out->counts = slot->counts;
	out->n_counts = out->n_y_min = HEAT_ROWS;
	for (size_t row = 0; with_examples && row < HEAT_ROWS; row++)
		out->n_exemplars += slot->counts[row] > 0;
	out->exemplars = asking_new_messages(asking, &querier__exemplar__descriptor, out->n_exemplars);
	for (size_t row = 0; with_examples && out->exemplars && row < HEAT_ROWS; row++)
		if (slot->counts[row])
			fill_example(asking, &slot->largest[row], out->exemplars[filled++]);
}

static void heatmap_free(struct heatmap *map)
{
	intern_free(&map->walk.lines);
	intern_free(&map->places);
	vec_free(&map->slots);
	vec_free(&map->lines);
}

int querier_heatmap(struct asking *asking, const void *message)
{
	const Querier__HeatmapRequest *request = message;
	Querier__HeatmapResponse response = QUERIER__HEATMAP_RESPONSE__INIT;
	struct series_query query = query_of(asking, request);
	auto_release(heatmap_free) struct heatmap map = { &query, .lowest = INT64_MAX };
	double floors[HEAT_ROWS];

	map.walk =
		(struct series_walk){ texts_of(request, group_by),
				      request->query_type == QUERIER__HEATMAP_KIND__HEATMAP_QUERY_TYPE_SPAN,
				      widen, &map };

	int result = read_step(asking, request->step, &map.step_ms) ?: measure(asking, &map);

	if (result < 0)
		return result;
	for (size_t row = 0; row < HEAT_ROWS; row++)
		floors[row] = (double)map.lowest + (double)row * row_height(&map);
	response.n_series = MIN(map.lines.count, request->limit > 0 ? (size_t)request->limit : SIZE_MAX);
	response.series = asking_new_messages(asking, &querier__heatmap__descriptor, response.n_series);
	for (size_t i = 0; response.series && i < response.n_series; i++) {
		const struct heat_line *line = &map.lines.items[i];
		Querier__Heatmap *out = response.series[i];

		out->labels = asking_labels(asking, intern_key(&map.walk.lines, line->line), &out->n_labels);
		out->n_slots = line->slot_count;
		out->slots = asking_new_messages(asking, &querier__heatmap_slot__descriptor, out->n_slots);
		for (size_t slot = 0; out->slots && slot < out->n_slots; slot++) {
			out->slots[slot]->y_min = floors;
			fill_slot(asking, &map.slots.items[line->first_slot + slot],
				  wants_examples(request->exemplar_type), out->slots[slot]);
		}
	}
	return asking_reply(asking, &response.base);
}
