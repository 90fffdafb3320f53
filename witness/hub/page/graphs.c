#include "witness/hub/page/graphs.h"

#include <pthread.h>

#include "common/gzip.h"
#include "witness/diff/inputs.h"
#include "witness/diff/sample_size.h"
#include "witness/formats/import.h"
#include "witness/hub/profiles/selection.h"
#include "witness/hub/results.h"
#include "witness/series/types.h"
#include "witness/store/history.h"
#include "witness/web/graph.h"

#define NODES_MAX (1 << 18)
/* Over more uploads than this, the lines of a function would multiply the paths past that limit. */
#define UPLOADS_WITH_LINES_MAX 1000
#define SLICES 3
#define DECODED_MAX (256 * MIB)

/* The uploads of a selection. */
struct extent {
	int64_t first_ms, last_ms;
	uint64_t uploads;
};

struct sides {
	struct history_pool pools[SIDE_COUNT];
	struct extent extents[SIDE_COUNT];
	json_t *diff, *episode;
};

static void sides_free(struct sides *sides)
{
	history_pool_release(&sides->pools[BASE]);
	history_pool_release(&sides->pools[HEAD]);
	json_decref(sides->diff);
	json_decref(sides->episode);
}

static struct diff_input input_of(const struct sides *sides)
{
	const struct history_pool *pools = sides->pools;

	return (struct diff_input){ pools[BASE].captures, pools[HEAD].captures, pools[BASE].count,
				    pools[HEAD].count };
}

static int widen(struct series_walk *walk, const struct series_datum *datum,
		 struct error *error __attribute__((unused)))
{
	struct extent *extent = walk->context;
	int64_t time_ms = datum->upload.time_ms;

	extent->first_ms = extent->uploads++ ? MIN(extent->first_ms, time_ms) : time_ms;
	extent->last_ms = MAX(extent->last_ms, time_ms);
	return 0;
}

static int find_extent(struct hub *hub, const struct series_query *query, struct extent *extent,
		       struct error *error)
{
	struct series_walk walk = { .visit = widen, .context = extent };

	if (!query->types[0])
		return error_set(error, -EINVAL, "give a profile type");

	int result = series_walk(hub->series, query, &walk, error);

	intern_free(&walk.lines);
	return result;
}

/* Snapshots of live memory show the same objects again and again, so many are worth no more than one. */
static int discount_snapshots(struct capture *capture, uint64_t uploads, struct error *error)
{
	const struct capture_axis *axis = &capture->axes.items[0];
	json_t *meta = json_object_get(json_object_get(capture->meta, "axes"), axis->name);
	double samples;

	if (sample_size_estimate(axis->profile, 0, 0, &samples) < 0 ||
	    json_object_set_new(meta, "effective_samples", json_real(samples / (double)uploads)) < 0)
		return profile_explain(-ENOMEM, error);
	return 0;
}

static int add_slice(struct hub *hub, const struct series_query *query, enum frame_detail detail,
		     struct history_pool *pool, struct error *error)
{
	auto_profile struct profile *profile = NULL;
	struct series_type type;
	uint64_t uploads = 0;
	int result =
		series_type_parse(query->types[0], &type, error)
			?: series_merge(hub->series, query, detail, NODES_MAX, &profile, &uploads, error);

	if (result != 0 || profile_sample_count(profile) == 0)
		return result;
	result = import_profile("a slice", take_pointer(profile), &pool->captures[pool->count], error);
	if (result < 0)
		return result;
	pool->count++;
	return series_type_is_level(&type)
		       ? discount_snapshots(pool->captures[pool->count - 1], uploads, error)
		       : 0;
}

/* Cuts the time that has uploads into equal slices. Each is a run, so their scatter enters the verdict. */
static int add_slices(struct hub *hub, struct series_query query, struct sides *sides, enum side side,
		      int64_t count, struct error *error)
{
	const struct extent *extent = &sides->extents[side];
	bool has_lines =
		sides->extents[BASE].uploads + sides->extents[HEAD].uploads <= UPLOADS_WITH_LINES_MAX;
	int64_t length_ms = (extent->last_ms - extent->first_ms) / count + 1;
	int result = 0;

	for (int64_t at = extent->first_ms; result == 0 && extent->uploads && at <= extent->last_ms;
	     at += length_ms) {
		query.start_ms = at;
		query.end_ms = MIN(at + length_ms - 1, extent->last_ms);
		result = add_slice(hub, &query, has_lines ? DETAIL_LINES : DETAIL_FUNCTIONS,
				   &sides->pools[side], error);
	}
	return result;
}

static json_t *describe_side(const struct sides *sides, enum side side)
{
	const struct extent *extent = &sides->extents[side];

	return json_pack("{sI sI sI si}", "uploads", (json_int_t)extent->uploads, "first_ms",
			 (json_int_t)extent->first_ms, "last_ms", (json_int_t)extent->last_ms, "runs",
			 (int)sides->pools[side].count);
}

static int print_sides(const struct sides *sides, FILE *out, struct error *error)
{
	struct diff_input input = input_of(sides);
	auto_json json_t *about =
		json_pack("{so so sO? sO?}", "base", describe_side(sides, BASE), "head",
			  describe_side(sides, HEAD), "diff", sides->diff, "episode", sides->episode);
	int result = 0;

	fputs("{\"about\":", out);
	if (json_dumpf(about, out, JSON_COMPACT | JSON_REAL_PRECISION(10)) < 0)
		return profile_explain(-ENOMEM, error);
	fputs(input.head_count ? "," : ",\"axes\":[]", out);
	if (input.head_count)
		result = graph_print_axes(&input, sides->diff, out, error);
	fputc('}', out);
	return result;
}

static int reply_sides(struct call *call, const struct sides *sides, struct error *error)
{
	auto_buffer struct buffer packed = {};
	auto_free char *text = NULL;
	size_t size;
	FILE *out = open_memstream(&text, &size);

	if (!out)
		return profile_explain(-ENOMEM, error);

	int result = print_sides(sides, out, error);

	if (ferror(out) | fclose(out))
		return profile_explain(-ENOMEM, error);
	if (result < 0 || !strstr(call_header(call, "Accept-Encoding") ?: "", "gzip"))
		return result ?: call_reply(call, 200, "application/json", text, size, error);
	if (gzip_compress(text, size, &packed) < 0)
		return profile_explain(-ENOMEM, error);
	result = call_reply_buffer(call, 200, "application/json", &packed, error);
	call_add_header(call, "Content-Encoding", "gzip");
	return result;
}

static int load_merged(struct call *call, struct sides *sides, struct error *error)
{
	auto_selection struct selection head = {};
	int result = selection_read(&head, call, "", error);

	result = result ?: find_extent(call->hub, &head.query, &sides->extents[HEAD], error);
	return result ?: add_slices(call->hub, head.query, sides, HEAD, 1, error);
}

static json_int_t slice_start_ms(const struct capture *slice)
{
	return slice->axes.items[0].profile->time_ns / (int64_t)NS_PER_MS;
}

/* A change in one part of the head looks like scatter, so each slice is also judged alone, the latest first.
 */
static int find_episode(struct sides *sides, struct error *error)
{
	const struct history_pool *heads = &sides->pools[HEAD];
	json_int_t last_ms = sides->extents[HEAD].last_ms;

	if (heads->count < 2 || diff_is_regression(sides->diff))
		return 0;
	for (size_t i = heads->count; i-- > 0; last_ms = slice_start_ms(heads->captures[i])) {
		struct diff_input input = { sides->pools[BASE].captures, &heads->captures[i],
					    sides->pools[BASE].count, 1 };
		auto_json json_t *diff = NULL;
		int result = diff_compare(&input, &diff, error);

		if (result < 0)
			return result;
		if (!diff_is_regression(diff))
			continue;

		const json_t *finding = json_array_get(json_object_get(diff, "findings"), 0);

		sides->episode = json_pack("{ss sI sI}", "summary", text_at(finding, "summary"), "first_ms",
					   slice_start_ms(input.head[0]), "last_ms", last_ms);
		return sides->episode ? 0 : profile_explain(-ENOMEM, error);
	}
	return 0;
}

static int load_comparison(struct call *call, struct sides *sides, struct error *error)
{
	auto_selection struct selection base = {};
	auto_selection struct selection head = {};
	int result = selection_read(&base, call, "base_", error) ?: selection_read(&head, call, "", error);

	result = result ?: find_extent(call->hub, &base.query, &sides->extents[BASE], error);
	result = result ?: find_extent(call->hub, &head.query, &sides->extents[HEAD], error);
	result = result ?: add_slices(call->hub, base.query, sides, BASE, SLICES, error);
	result = result ?: add_slices(call->hub, head.query, sides, HEAD, SLICES, error);

	struct diff_input input = input_of(sides);

	if (result < 0 || !input.base_count || !input.head_count)
		return result;
	return diff_compare(&input, &sides->diff, error) ?: find_episode(sides, error);
}

static int read_stored(struct call *call, const char *id, json_t **ret_request, struct buffer *pprof,
		       struct error *error)
{
	auto_unlock sqlite3 *db = control_lock(call->hub->control);

	return requests_get(db, call->caller.tenant, id, ret_request, error)
		       ?: results_read_axis(db, call->caller.tenant, id, call->parameters[1], pprof, error);
}

/* Adds the request's capture with the one axis. The caller releases `request` whatever the result. */
static int add_stored(struct call *call, const char *id, struct history_pool *pool, json_t **request,
		      struct error *error)
{
	auto_buffer struct buffer pprof = {};
	int result = read_stored(call, id, request, &pprof, error);

	result = result
			 ?: capture_new(id, json_object_get(*request, "capture"),
					&pool->captures[pool->count], error);
	if (result != 0)
		return result;
	intern_limit_thread(DECODED_MAX);
	result = capture_add_pprof(pool->captures[pool->count++], call->parameters[1], pprof.items,
				   pprof.count, error);
	if (intern_limit_thread(SIZE_MAX))
		return error_set(error, -E2BIG, "the capture is too large to draw; download it instead");
	return result;
}

/* The bases are those that the verdict used, if they are still kept. Without any, the head is drawn alone. */
static int load_capture(struct call *call, struct sides *sides, struct error *error)
{
	struct history_pool *bases = &sides->pools[BASE];
	const char *axis = call->parameters[1];
	auto_json json_t *request = NULL;
	int result = add_stored(call, call->parameters[0], &sides->pools[HEAD], &request, error);
	const json_t *diff = json_object_get(request, "diff");
	const json_t *ids = json_object_get(request, "baseline_requests");

	if (result != 0 || !json_is_object(diff) || graph_is_skipped(diff, axis))
		return result;
	for (size_t i = 0; i < MIN(json_array_size(ids), HISTORY_POOL_MAX); i++) {
		auto_json json_t *earlier = NULL;

		result = add_stored(call, json_string_value(json_array_get(ids, i)), bases, &earlier, error);
		if (result < 0 && result != -ENOENT)
			return result;
		if (result == 0 && !complete_profile(bases->captures[bases->count - 1], axis))
			capture_free(bases->captures[--bases->count]);
	}
	return 0;
}

/* One at a time, since each may hold several large profiles. */
static int draw(struct call *call, int (*load)(struct call *, struct sides *, struct error *),
		struct error *error)
{
	static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;
	struct sides sides = {};

	pthread_mutex_lock(&turn);

	int result = load(call, &sides, error) ?: reply_sides(call, &sides, error);

	sides_free(&sides);
	pthread_mutex_unlock(&turn);
	return result;
}

int graphs_get_merged(struct call *call, struct error *error)
{
	return draw(call, load_merged, error);
}

int graphs_get_comparison(struct call *call, struct error *error)
{
	return draw(call, load_comparison, error);
}

int graphs_get_capture(struct call *call, struct error *error)
{
	return draw(call, load_capture, error);
}
