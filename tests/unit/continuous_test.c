#include <stdio.h>

#include "common/pprof.h"
#include "tests/unit/scratch.h"
#include "tests/unit/unit.h"
#include "witness/continuous/delta.h"
#include "witness/continuous/plan.h"
#include "witness/continuous/releases.h"
#include "witness/continuous/series.h"
#include "witness/continuous/window.h"

static struct error error;

/* So that cases can be written with ' for ". */
static char *quoted(const char *text)
{
	char *copy = strdup(text);

	for (char *at = copy; (at = strchr(at, '\''));)
		*at = '"';
	return copy;
}

static json_t *parse(const char *text)
{
	auto_free char *json = quoted(text);
	json_t *root = json_loads(json, 0, NULL);

	ck_assert_ptr_nonnull(root);
	return root;
}

static int load(const char *text, struct config **ret)
{
	auto_release(scratch_leave) struct scratch scratch = scratch_enter();
	auto_free char *json = quoted(text);
	FILE *file = fopen("s.json", "w");

	fputs(json, file);
	fclose(file);
	return config_load("s.json", "host", ret, &error);
}

START_TEST(settings_have_defaults_and_are_read_through_a_bom_and_crlf)
{
	auto_release(config_freep) struct config *defaults = NULL, *config = NULL;

	ck_assert_int_eq(config_load(NULL, "host", &defaults, &error), 0);
	ck_assert(defaults->pacing.window_ms == 15000 && defaults->pacing.budget_ppm == 10000);
	ck_assert(lottery_draw(&defaults->pacing.lottery, 0).is_chosen && !config_has_outlet(defaults));
	ck_assert_int_eq(
		load("\xef\xbb\xbf{\r\n'window_sec': 0.1, 'listen': 'localhost:65535',\r\n\r\n"
		     "'scrape': [{'url': 'http://127.0.0.1:1', 'service_name': 'a', 'profiles': ['cpu']}]}\r\n",
		     &config),
		0);
	ck_assert(config->pacing.window_ms == 100 && ntohs(config->listen.sin_port) == 65535);
	ck_assert_int_eq(config->scrapes.items[0].pages, 1 << GO_PAGE_CPU);
}
END_TEST

START_TEST(refused_settings_are_named_with_their_place)
{
	static const char *const cases[][2] = {
		{ "", "the file is empty" },
		{ "[]", "must be an object, whose keys are exporters, labels," },
		{ "{'window': 1}", "unknown key 'window'; the keys are" },
		{ "{'window_sec': 0.09}", "'window_sec' must be a number from 0.1 to 300" },
		{ "{'labels': {'a-b': 'c'}}", "labels: 'a-b' is not a label" },
		{ "{'labels': {'replica': 'c'}}", "labels: 'replica' is set by Witness" },
		{ "{'labels': {'env': 'prod '}}", "labels: 'env' starts or ends with a space" },
		{ "{'labels': {'a': 1}}", "labels: 'a' must be a string" },
		{ "{'listen': '127.0.0.1'}", "'listen' must be an IPv4 loopback address and a port" },
		{ "{'listen': '127.0.0.1:65536'}", "'listen' must be an IPv4 loopback" },
		{ "{'listen': ':7071'}", "'listen' must be an IPv4 loopback" },
		{ "{'reader_uids': ['root']}", "'reader_uids' must be a list of user ids" },
		{ "{'probabilistic': {'percent': 10}}", "probabilistic: both 'percent' and 'of' are needed" },
		{ "{'probabilistic': {'percent': 1, 'of': 'pods'}}",
		  "probabilistic: 'of' must be hosts or intervals" },
		{ "{'deploy': {'duration_sec': 301}}",
		  "deploy: 'duration_sec' must be a whole number from 1 to 300" },
		{ "{'scrape': [{'service_name': 'a'}]}", "scrape[0]: 'url' is missing" },
		{ "{'scrape': [{'url': '127.0.0.1:1', 'service_name': 'a'}]}",
		  "scrape[0]: the URL must start with" },
		{ "{'scrape': [{'url': 'http://127.0.0.1:1/debug/pprof', 'service_name': 'a'}]}",
		  "scrape[0]: 'url' must end before /debug/pprof" },
		{ "{'scrape': [{'profiles': ['trace']}]}",
		  "scrape[0]: 'profiles'[0] must be heap, goroutine, mutex, block or cpu" },
		{ "{'relabel': [{'action': 'rename'}]}", "relabel[0]: 'action' must be replace, lowercase," },
		{ "{'relabel': [{}]}", "relabel[0]: replace needs a 'target_label'" },
		{ "{'relabel': [{'action': 'drop'}]}", "relabel[0]: drop needs 'source_labels'" },
		{ "{'relabel': [{'action': 'labeldrop'}]}", "relabel[0]: labeldrop needs a 'regex'" },
		{ "{'relabel': [{'target_label': 'a', 'regex': '('}]}",
		  "relabel[0]: 'regex' is not valid at byte 1" },
		{ "{'relabel': [{'target_label': 'a', 'replacement': '5$'}]}",
		  "relabel[0]: 'replacement' must be short, and a $" },
		{ "{'relabel': [{'target_label': 'a', 'source_labels': 'b'}]}",
		  "relabel[0]: 'source_labels' must be a list" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		auto_free char *message = quoted(cases[i][1]);
		struct config *config = NULL;

		ck_assert_int_lt(load(cases[i][0], &config), 0);
		ck_assert(!config && starts_with(error.text, "s.json: "));
		assert_contains(error.text, message);
	}
}
END_TEST

START_TEST(each_action_does_what_prometheus_does)
{
	static const char *const cases[][2] = {
		{ "{'source_labels': ['a', 'none', 'b'], 'regex': '(?P<n>.*);;(.)-.*', 'target_label': 'c', 'replacement': '${2}_${n}$9'}",
		  "{'a': 'Web', 'b': 'x-1', 'c': 'x_Web'}" },
		{ "{'source_labels': ['a'], 'regex': 'We', 'target_label': 'c'}",
		  "{'a': 'Web', 'b': 'x-1'}" },
		{ "{'source_labels': ['a'], 'regex': 'W|Web', 'target_label': '${0}_x', 'replacement': 'y'}",
		  "{'a': 'Web', 'b': 'x-1', 'Web_x': 'y'}" },
		{ "{'target_label': 'a', 'replacement': ''}", "{'b': 'x-1'}" },
		{ "{'target_label': 'c', 'replacement': 'fixed'}", "{'a': 'Web', 'b': 'x-1', 'c': 'fixed'}" },
		{ "{'action': 'lowercase', 'source_labels': ['a'], 'target_label': 'a'}",
		  "{'a': 'web', 'b': 'x-1'}" },
		{ "{'action': 'uppercase', 'source_labels': ['a'], 'target_label': 'b'}",
		  "{'a': 'Web', 'b': 'WEB'}" },
		{ "{'action': 'hashmod', 'source_labels': ['a'], 'target_label': 'b', 'modulus': 1}",
		  "{'a': 'Web', 'b': '0'}" },
		{ "{'action': 'labelmap', 'regex': '(a)', 'replacement': 'k_$1'}",
		  "{'a': 'Web', 'b': 'x-1', 'k_a': 'Web'}" },
		{ "{'action': 'labeldrop', 'regex': 'a'}", "{'b': 'x-1'}" },
		{ "{'action': 'labelkeep', 'regex': 'a'}", "{'a': 'Web'}" },
		{ "{'action': 'keep', 'source_labels': ['a'], 'regex': 'W.*'}", "{'a': 'Web', 'b': 'x-1'}" },
		{ "{'action': 'keep', 'source_labels': ['a'], 'regex': 'W'}", NULL },
		{ "{'action': 'drop', 'source_labels': ['none'], 'regex': ''}", NULL },
		{ "{'action': 'keepequal', 'source_labels': ['a'], 'target_label': 'b'}", NULL },
		{ "{'action': 'dropequal', 'source_labels': ['a'], 'target_label': 'b'}",
		  "{'a': 'Web', 'b': 'x-1'}" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		auto_json json_t *rules = json_pack("[o]", parse(cases[i][0])),
				 *labels = parse("{'a': 'Web', 'b': 'x-1'}");
		auto_json json_t *expected = cases[i][1] ? parse(cases[i][1]) : NULL;
		struct relabel *relabel;

		ck_assert_msg(relabel_new(rules, &relabel, &error) == 0, "%s", error.text);
		ck_assert_int_eq(relabel_apply(relabel, labels, false), expected != NULL);
		ck_assert_msg(!expected || json_equal(labels, expected), "%s", cases[i][0]);
		relabel_free(relabel);
	}
}
END_TEST

/* A sample for each name, which is both its function's and its thread's. */
static struct profile *profile_of(int64_t time_ns, const char *const *names, const int64_t *values)
{
	struct profile *profile;

	ck_assert_int_eq(profile_new(&profile), 0);
	profile_add_type(profile, "samples", "count");
	profile->time_ns = time_ns;
	for (size_t i = 0; names[i]; i++) {
		uint32_t location =
			profile_add_named_location(profile, PROFILE_NO_MAPPING, names[i], strlen(names[i]));
		struct profile_label label = { profile_add_string(profile, "thread_name"),
					       profile_add_string(profile, names[i]) };

		profile_add_sample(profile, &location, 1, profile_add_labels(profile, &label, 1), &values[i]);
	}
	return profile;
}

#define NAMES(...) ((const char *[]){ __VA_ARGS__, NULL })
#define VALUES(...) ((int64_t[]){ __VA_ARGS__ })

START_TEST(rules_on_thread_names_act_on_samples_and_not_on_the_series)
{
	auto_json json_t *rules = parse(
		"[{'action': 'keep', 'source_labels': ['thread_name'], 'regex': 'pool-.*'},"
		"{'source_labels': ['thread_name'], 'regex': '(.+)-.*', 'target_label': 'group'}, {'action': 'labelkeep', 'regex': 'group|__.*'}]");
	auto_json json_t *labels =
		parse("{'__name__': 'cpu', 'service_name': 'a', '__pid': '1', 'node': 'n'}");
	auto_json json_t *series = parse("{'__name__': 'cpu', 'service_name': 'a'}");
	auto_profile struct profile *before = profile_of(1, NAMES("gc", "pool-1", "pool-2"), VALUES(1, 2, 4)),
				    *after = NULL;
	auto_buffer struct buffer pprof = {}, rewritten = {};
	struct relabel *relabel;
	size_t count;

	ck_assert(relabel_new(rules, &relabel, &error) == 0 && pprof_encode(before, &pprof) == 0);
	ck_assert_int_eq(series_relabel(relabel, labels, &pprof, &rewritten, &error), 1);
	ck_assert(json_equal(labels, series) &&
		  pprof_decode(rewritten.items, rewritten.count, &after, &error) == 0);
	ck_assert_int_eq(after->magnitudes[0], 6);

	const struct profile_label *label = profile_labels(after, profile_sample(after, 1)->labels, &count);

	ck_assert(count == 1 && equals(profile_string(after, label->key), "group"));
	ck_assert_str_eq(profile_string(after, label->text), "pool");
	relabel_free(relabel);
}
END_TEST

START_TEST(a_delta_has_only_what_was_gained_and_a_fall_is_a_restart)
{
	auto_profile struct profile *earlier = profile_of(10, NAMES("a", "b"), VALUES(5, 7));
	auto_profile struct profile *later = profile_of(25, NAMES("c", "b", "a"), VALUES(1, 7, 8));
	auto_profile struct profile *restarted = profile_of(25, NAMES("a", "c"), VALUES(50, 50)),
				    *gain = NULL;

	ck_assert_int_eq(delta_between(earlier, restarted, 1, &gain), -ESTALE);
	ck_assert_int_eq(delta_between(earlier, later, 1, &gain), 0);
	ck_assert(profile_sample_count(gain) == 2 && intern_count(&gain->locations) == 2);
	ck_assert(*profile_values(gain, 0) == 1 && *profile_values(gain, 1) == 3);
	ck_assert(gain->time_ns == 10 && gain->duration_ns == 15);
}
END_TEST

START_TEST(the_lottery_picks_its_share_of_hosts_and_of_intervals)
{
	struct lottery intervals = { 25, 60, "host" };
	uint64_t now_ns = 1700000000 * NS_PER_SEC;
	int hosts = 0, rounds = 0;
	char name[16];

	for (int i = 0; i < 2000; i++) {
		struct lot lot = lottery_draw(&intervals, now_ns);

		ck_assert_int_eq(lottery_draw(&intervals, now_ns + lot.lasts_ns - 1).is_chosen,
				 lot.is_chosen);
		ck_assert(i == 0 || lot.lasts_ns == 60 * NS_PER_SEC);
		rounds += lot.is_chosen;
		now_ns += lot.lasts_ns;
		snprintf(name, sizeof(name), "node-%d", i);
		hosts += lottery_draw(&(struct lottery){ 25, 0, name }, now_ns).is_chosen;
	}
	ck_assert(abs(hosts - 500) < 60 && abs(rounds - 500) < 60);
}
END_TEST

START_TEST(workloads_share_a_ptop_by_their_pace_and_can_be_halved)
{
	struct allowlist_entry entries[] = { { "a", .hz = 19, .axes = 1 },
					     { "b", .hz = 97, .axes = 1 },
					     { "a", .hz = 19, .axes = 1 },
					     { "c", .hz = 19, .axes = 1, .captures_on_deploy = true },
					     { "d" },
					     { "e", .hz = 19, .axes = 1 } };
	struct allowlist list = { { entries, ARRAY_SIZE(entries) } };
	auto_vec struct plan plan = {}, idle = {};
	struct watch_request other;

	ck_assert_int_eq(plan_make(&plan, &list, "/etc/t", &(struct pacing){}, true), 0);
	ck_assert_int_eq(plan.requests.count, 2);
	ck_assert_str_eq(plan.requests.items[0].names, "/a/c/e/");
	ck_assert(!plan_split(&plan.requests.items[1], &other) &&
		  plan_split(&plan.requests.items[0], &other));
	ck_assert(equals(plan.requests.items[0].names, "/a/") && equals(other.names, "/c/e/"));
	ck_assert_int_eq(plan_make(&idle, &list, "/etc/t", &(struct pacing){}, false), 0);
	ck_assert(idle.requests.count == 1 && !idle.requests.items->is_sampling &&
		  equals(idle.requests.items->names, "/c/"));
}
END_TEST

static void see(struct releases *releases, const char *version, uint64_t now_ns)
{
	struct replica_report replica = { .target.workload = "a", .live_pid = 1, .build_id = "0123" };

	snprintf(replica.version, sizeof(replica.version), "%s", version);
	ck_assert_int_eq(releases_see(releases, &replica, now_ns), 0);
	releases_forget_replaced(releases, 10);
}

START_TEST(releases_that_run_side_by_side_are_known_and_a_rollback_is_new)
{
	auto_vec struct releases releases = {};

	for (uint64_t now_ns = 0; now_ns < 100; now_ns += 5) {
		see(&releases, now_ns % 2 ? "v2" : "v1", now_ns);
		ck_assert_int_eq(releases.has_changed, now_ns < 10);
		releases.has_changed = false;
	}
	see(&releases, "v2", 101);
	ck_assert(releases.all.count == 1 && equals(releases.all.items[0].label, "v2"));
	see(&releases, "v1", 102);
	ck_assert(releases.all.count == 2 && equals(releases.all.items[1].label, "v1"));
}
END_TEST

START_TEST(a_window_is_whole_only_with_every_axis_of_every_replica_that_was_asked_for)
{
	static const struct watch_request request = { { .axes = AXIS_BIT(AXIS_CPU) }, true, "/a/b/" };
	static const union frame listed = { .replica.target.workload = "b" },
				 stranger = { .replica.target.workload = "a/b" },
				 axis = { .axis = { AXIS_CPU, AXIS_UNAVAILABLE } }, end;
	auto_release(window_clear) struct window window = { &request };

	ck_assert(!(window_allowed(&window) & WIRE_BIT(FRAME_AXIS)));
	ck_assert_int_eq(window_add(&window, FRAME_REPLICA, &stranger, &error), -EPROTO);
	ck_assert_int_eq(window_add(&window, FRAME_REPLICA, &listed, &error), 0);
	ck_assert_int_eq(window_add(&window, FRAME_END, &end, &error), -EPROTO);
	assert_contains(error.text, "ended with an axis unfinished");
	ck_assert_int_eq(window_add(&window, FRAME_AXIS, &axis, &error), 0);
	ck_assert_int_eq(window_add(&window, FRAME_END, &end, &error), 0);
}
END_TEST

UNIT_TESTS("continuous", settings_have_defaults_and_are_read_through_a_bom_and_crlf,
	   refused_settings_are_named_with_their_place, each_action_does_what_prometheus_does,
	   rules_on_thread_names_act_on_samples_and_not_on_the_series,
	   a_delta_has_only_what_was_gained_and_a_fall_is_a_restart,
	   the_lottery_picks_its_share_of_hosts_and_of_intervals,
	   workloads_share_a_ptop_by_their_pace_and_can_be_halved,
	   releases_that_run_side_by_side_are_known_and_a_rollback_is_new,
	   a_window_is_whole_only_with_every_axis_of_every_replica_that_was_asked_for)
