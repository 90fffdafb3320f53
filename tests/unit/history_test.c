#include "common/pprof.h"
#include "tests/unit/scratch.h"
#include "tests/unit/unit.h"
#include "witness/store/history.h"

static struct error error;

static struct capture *make_capture(const char *workload, const char *version, int serial)
{
	auto_json json_t *meta = json_pack("{si ss ss ss ss si s{s{ss}}}", "format", 1, "workload", workload,
					   "env", "", "version", version, "kind", "head", "serial", serial,
					   "axes", "cpu", "state", "complete");
	auto_profile struct profile *profile = NULL;
	auto_buffer struct buffer pprof = {};
	struct capture *capture;

	ck_assert(profile_new(&profile) == 0 && profile_add_type(profile, "samples", "count") >= 0);
	ck_assert_int_eq(pprof_encode(profile, &pprof), 0);
	ck_assert_int_eq(capture_new("test", meta, &capture, &error), 0);
	ck_assert_int_eq(capture_add_pprof(capture, "cpu", pprof.items, pprof.count, &error), 0);
	return capture;
}

static void add(struct history *history, const char *workload, const char *version, int serial)
{
	auto_capture struct capture *capture = make_capture(workload, version, serial);

	ck_assert_int_eq(history_add(history, capture, &(struct history_entry){}, &error), 0);
}

START_TEST(a_pool_is_the_latest_captures_of_one_version_oldest_first)
{
	auto_release(scratch_leave) struct scratch scratch = scratch_enter();
	auto_release(history_closep) struct history *history = NULL;
	auto_release(history_entry_release) struct history_entry entry = {};
	auto_release(history_pool_release) struct history_pool pool = {};
	auto_capture struct capture *head = make_capture("shop", "v2", 0);

	ck_assert_int_eq(history_open("file:a/b?mode=memory", &history, &error), 0);
	add(history, "shop", "v0", -1);
	for (int serial = 0; serial < HISTORY_POOL_MAX + 2; serial++) {
		add(history, "shop", "v1", serial);
		add(history, "other", serial % 2 ? "v7" : "v1", -1);
	}
	ck_assert_int_eq(history_find_baseline(history, head, &entry, &error), 0);
	ck_assert_str_eq(entry.baseline, "v1");
	ck_assert(!entry.is_mislabelled);
	ck_assert_int_eq(history_load_pool(history, head, "v1", &pool, &error), 0);
	ck_assert_int_eq(pool.count, HISTORY_POOL_MAX);
	for (size_t i = 0; i < pool.count; i++) {
		ck_assert_int_eq(json_integer_value(json_object_get(pool.captures[i]->meta, "serial")),
				 i + 2);
		ck_assert_ptr_nonnull(capture_find_axis(pool.captures[i], "cpu"));
	}
}
END_TEST

START_TEST(a_capture_that_fails_halfway_leaves_no_row)
{
	auto_release(scratch_leave) struct scratch scratch = scratch_enter();
	auto_release(history_closep) struct history *history = NULL;
	auto_capture struct capture *twice = make_capture("shop", "v1", 0);
	const struct buffer pprof = twice->axes.items[0].pprof;
	auto_json json_t *list = NULL;

	ck_assert_int_eq(history_open(".", &history, &error), 0);
	ck_assert_int_eq(capture_add_pprof(twice, "cpu", pprof.items, pprof.count, &error), 0);
	ck_assert_int_eq(history_add(history, twice, &(struct history_entry){}, &error), -EIO);
	add(history, "shop", "v2", 0);
	ck_assert_int_eq(history_list(history, &list, &error), 0);
	ck_assert_int_eq(json_array_size(list), 1);
}
END_TEST

START_TEST(only_the_pools_of_the_two_latest_versions_cannot_be_dropped)
{
	auto_release(scratch_leave) struct scratch scratch = scratch_enter();
	auto_release(history_closep) struct history *file = NULL;
	auto_capture struct capture *replicate = make_capture("shop", "v2", 0);
	/* v0, nine of v1, the head of v2, nine replicates of it, and another scope's v3. */
	static const char dropped[] = "110000000001000000000";

	ck_assert_int_eq(history_open(".", &file, &error), 0);

	struct history own = history_within(file->db, "a"), other = history_within(file->db, "b");

	add(&own, "shop", "v0", 0);
	for (int i = 0; i <= HISTORY_POOL_MAX; i++)
		add(&own, "shop", "v1", 0);
	add(&own, "shop", "v2", 0);
	json_object_set_new(replicate->meta, "kind", json_string("replicate"));
	for (int i = 0; i <= HISTORY_POOL_MAX; i++)
		ck_assert_int_eq(history_add(&own, replicate, &(struct history_entry){}, &error), 0);
	add(&other, "shop", "v3", 0);
	for (size_t i = 0; dropped[i]; i++)
		ck_assert_int_eq(history_drop_unless_current(&own, i + 1, &error), dropped[i] - '0');
}
END_TEST

UNIT_TESTS("history", only_the_pools_of_the_two_latest_versions_cannot_be_dropped,
	   a_pool_is_the_latest_captures_of_one_version_oldest_first,
	   a_capture_that_fails_halfway_leaves_no_row)
