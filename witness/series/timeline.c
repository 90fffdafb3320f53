/* The timelines of query.h. */
#include "witness/series/query.h"

struct plotter {
	const struct series_query *query;
	int64_t step_ms;
	struct series_timeline *timeline;
	struct intern places; /* pairs of a line and a time */
};

int64_t series_step_end(const struct series_query *query, int64_t step_ms, int64_t time_ms)
{
	if (!step_ms)
		return query->end_ms;
	return time_ms + (step_ms - (time_ms - query->start_ms) % step_ms) % step_ms;
}

static int plot(struct series_walk *walk, const struct series_datum *datum, struct error *error)
{
	struct plotter *plotter = walk->context;
	struct series_timeline *timeline = plotter->timeline;
	int64_t key[] = { datum->line,
			  series_step_end(plotter->query, plotter->step_ms, datum->upload.time_ms) };
	struct series_point first = { .time_ms = key[1], .largest = *datum, .line = datum->line };
	int place = intern_add(&plotter->places, key, sizeof(key));

	if (place >= SERIES_POINTS_MAX)
		return error_set(
			error, -E2BIG,
			"the timeline would have more than the limit of %d points; take a longer step or fewer groups",
			SERIES_POINTS_MAX);
	if (place < 0 || ((size_t)place == timeline->points.count && vec_push(&timeline->points, first) < 0))
		return profile_explain(-ENOMEM, error);

	struct series_point *point = &timeline->points.items[place];

	point->sum += (double)datum->value;
	point->count++;
	if (datum->value > point->largest.value)
		point->largest = *datum;
	return 0;
}

static int by_line_and_time(const void *left, const void *right)
{
	const struct series_point *a = left, *b = right;

	return compare_numbers(a->line, b->line) ?: compare_numbers(a->time_ms, b->time_ms);
}

static int largest_first(const void *left, const void *right)
{
	const struct series_line *a = left, *b = right;

	return compare_numbers(b->sum, a->sum) ?: compare_numbers(a->points, b->points);
}

static int draw_lines(struct series_timeline *timeline)
{
	vec_sort(&timeline->points, by_line_and_time);
	vec_for_each(point, &timeline->points) {
		struct series_line first = { .labels = intern_key(&timeline->labels, point->line),
					     .points = point };

		if ((point == timeline->points.items || point[-1].line != point->line) &&
		    vec_push(&timeline->lines, first) < 0)
			return -ENOMEM;
		timeline->lines.items[timeline->lines.count - 1].sum += point->sum;
		timeline->lines.items[timeline->lines.count - 1].point_count++;
	}
	vec_sort(&timeline->lines, largest_first);
	return 0;
}

int series_timeline(struct series_store *store, const struct series_query *query, struct texts group_by,
		    int64_t step_ms, struct series_timeline *ret, struct error *error)
{
	struct plotter plotter = { query, step_ms, ret };
	struct series_walk walk = { .group_by = group_by, .visit = plot, .context = &plotter };

	if (!query->types[0])
		return error_set(error, -EINVAL, "give a profile type");

	int result = series_walk(store, query, &walk, error);

	intern_free(&plotter.places);
	ret->labels = walk.lines;
	return result ?: draw_lines(ret) < 0 ? profile_explain(-ENOMEM, error) : 0;
}

static int show_span(struct series_walk *walk, const struct series_datum *datum, struct error *error)
{
	const struct plotter *plotter = walk->context;
	struct series_timeline *timeline = plotter->timeline;
	struct series_point key = {
		.time_ms = series_step_end(plotter->query, plotter->step_ms, datum->upload.time_ms),
		.line = intern_find(&timeline->labels, intern_key(&walk->lines, datum->line),
				    intern_key_size(&walk->lines, datum->line)),
	};
	struct series_point *point =
		bsearch(&key, timeline->points.items, timeline->points.count, sizeof(key), by_line_and_time);

	(void)error;
	if (point && (!point->largest.link.span || datum->value > point->largest.value))
		point->largest = *datum;
	return 0;
}

int series_timeline_show_spans(struct series_store *store, const struct series_query *query,
			       struct texts group_by, int64_t step_ms, struct series_timeline *timeline,
			       struct error *error)
{
	struct plotter plotter = { query, step_ms, timeline };
	struct series_walk walk = { group_by, true, show_span, &plotter };
	int result = timeline->points.count ? series_walk(store, query, &walk, error) : 0;

	intern_free(&walk.lines);
	return result;
}

void series_timeline_free(struct series_timeline *timeline)
{
	vec_free(&timeline->lines);
	vec_free(&timeline->points);
	intern_free(&timeline->labels);
}
