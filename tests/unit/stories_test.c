#include <math.h>

#include "common/axis.h"
#include "tests/unit/unit.h"
#include "witness/diff/diff.h"
#include "witness/diff/fields.h"

#define DURATION_SEC 60
#define SITES_MAX 8
#define MS 1e6
#define SIMULATED_PAIRS 300

/* Something that a service does. The stack is root first; "@" marks a behaviour and "#" a kernel frame. */
struct habit { /* NOLINT(clang-analyzer-optin.performance.Padding): in the order that reads best */
	enum axis axis;
	const char *stack;
	double per_sec; /* of the axis's first type, at the usual load */
	double size;	/* the second type over the first */
	const char *error;
	bool on_timer; /* it does not follow the load */
};

struct version {
	struct habit added[SITES_MAX];
	const char *without;				       /* the usual habits whose stacks hold this */
	double load, cpu_factor, coverage, rss_per_sec, noise; /* 0 for the usual */
	bool lacks_inuse;
	double command_sec; /* for a command that ran to its end */
};

static const char *const types[AXIS_COUNT][3][2] = {
	[AXIS_CPU] = { { "samples", "count" }, { "cpu", "nanoseconds" } },
	[AXIS_OFFCPU] = { { "off_cpu", "nanoseconds" } },
	[AXIS_LOCK] = { { "delay", "nanoseconds" } },
	[AXIS_ALLOC] = { { "alloc_objects", "count" }, { "alloc_space", "bytes" } },
	[AXIS_INUSE] = { { "inuse_objects", "count" }, { "inuse_space", "bytes" } },
	[AXIS_SYSCALL] = { { "calls", "count" }, { "errors", "count" }, { "latency", "nanoseconds" } },
	[AXIS_IO] = { { "operations", "count" }, { "bytes", "bytes" } },
	[AXIS_FAULT] = { { "faults", "count" } },
	[AXIS_EVENT] = { { "events", "count" } },
};

static const struct habit usual[] = {
	{ AXIS_CPU, "main;serve;parse", 8, 10 * MS },
	{ AXIS_CPU, "main;serve;price", 8, 10 * MS },
	{ AXIS_CPU, "main;serve;render", 8, 10 * MS },
	{ AXIS_CPU, "main;serve;store", 8, 10 * MS },
	{ AXIS_OFFCPU, "main;serve;#ep_poll", 3000 * MS, .on_timer = true },
	{ AXIS_OFFCPU, "main;serve;store;#io_schedule", 80 * MS },
	{ AXIS_LOCK, "main;serve;store", 30 * MS },
	{ AXIS_ALLOC, "main;serve;parse;xmalloc", 20000, 64 },
	{ AXIS_ALLOC, "main;serve;render;xmalloc", 5000, 900 },
	{ AXIS_ALLOC, "main;sweep;xmalloc", 3000, 500, .on_timer = true },
	{ AXIS_INUSE, "main;serve;store;xmalloc", 20, 800 },
	{ AXIS_SYSCALL, "main;serve;@recvfrom", 1000 },
	{ AXIS_SYSCALL, "main;serve;@sendto", 1000 },
	{ AXIS_SYSCALL, "main;serve;@epoll_wait", 700 },
	{ AXIS_SYSCALL, "main;sweep;@openat", 30, 1, "ENOENT", true },
	{ AXIS_SYSCALL, "main;sweep;@unlink", 0.3, .on_timer = true },
	{ AXIS_IO, "main;serve;@tcp read", 1000, 200 },
	{ AXIS_IO, "main;serve;@tcp write", 1000, 900 },
	{ AXIS_IO, "main;sweep;@file write", 40, 4096, .on_timer = true },
	{ AXIS_FAULT, "main;serve;render", 3 },
	{ AXIS_EVENT, "main;serve;store;@failed connect", 1 },
};

/* Check runs each test in a process of its own, so each draws from this seed. */
__attribute__((constructor)) static void seed(void)
{
	srand48(1);
}

static double normal(void)
{
	return sqrt(-2 * log(1 - drand48())) * cos(2 * M_PI * drand48());
}

static double poisson(double mean)
{
	int count = 0;

	if (mean > 30)
		return MAX(round(mean + sqrt(mean) * normal()), 0);
	for (double left = mean; (left += log(1 - drand48())) > 0;)
		count++;
	return count;
}

static void add_sample(struct profile *profile, const struct habit *habit, int batch, double value)
{
	struct profile_label labels[] = {
		{ profile_add_string(profile, LABEL_BATCH), 0, batch },
		{ profile_add_string(profile, LABEL_ERRNO), profile_add_string(profile, habit->error ?: "") },
	};
	uint32_t stack[SITES_MAX], *leaf = stack + SITES_MAX;

	for (const char *at = habit->stack, *end; *at; at = end + (*end == ';')) {
		const char *module = *at == '@' ? MAPPING_BEHAVIOUR : *at == '#' ? MAPPING_KERNEL : "app";

		at += module[0] == '[';
		end = strchrnul(at, ';');
		*--leaf = profile_add_named_location(profile, profile_add_mapping(profile, module, ""), at,
						     end - at);
	}
	ck_assert_int_ge(profile_add_sample(profile, leaf, stack + SITES_MAX - leaf,
					    profile_add_labels(profile, labels, habit->error ? 2 : 1),
					    (int64_t[]){ llround(value), llround(value * habit->size), 0 }),
			 0);
}

/* Things happen in clumps, and only some of the clumps fall in a burst. Returns the true total. */
static double add_habit(struct profile *profile, const struct habit *habit, const struct version *version)
{
	bool is_time = habit->axis == AXIS_OFFCPU || habit->axis == AXIS_LOCK;
	double total = habit->per_sec * DURATION_SEC * (habit->on_timer ? 1 : version->load ?: 1) *
		       exp((habit->axis == AXIS_CPU ? 0.4 : is_time ? 3 : 1) * version->noise * normal());
	double clump = is_time ? 10 * MS : ceil(sqrt(habit->per_sec) / 4);
	double weight = habit->axis == AXIS_CPU ? 1 : clump / (version->coverage ?: 0.1);

	total *= habit->axis == AXIS_CPU ? version->cpu_factor ?: 1 : 1;
	for (int batch = 1; batch <= BATCH_COUNT; batch++) {
		double luck = habit->axis == AXIS_CPU ? 1 : exp(0.25 * normal() - 0.25 * 0.25 / 2);
		double value = weight * poisson(luck * total / BATCH_COUNT / weight);

		if (value > 0)
			add_sample(profile, habit, batch, value);
	}
	return total;
}

static void add_axis(struct capture *capture, enum axis axis, const struct version *version)
{
	struct profile *profile;
	double total = 0;

	ck_assert_int_eq(profile_new(&profile), 0);
	for (size_t i = 0; i < 3 && types[axis][i][0]; i++)
		profile_add_type(profile, types[axis][i][0], types[axis][i][1]);
	profile_add_mapping(profile, "app", "");
	for (const struct habit *habit = usual; habit < usual + ARRAY_SIZE(usual); habit++)
		if (habit->axis == axis && !(version->without && strstr(habit->stack, version->without)))
			total += add_habit(profile, habit, version);
	for (const struct habit *habit = version->added; habit->stack; habit++)
		if (habit->axis == axis)
			total += add_habit(profile, habit, version);
	if (axis == AXIS_CPU)
		json_object_set_new(capture->meta, "gauges",
				    json_pack("{sf sf}", "cpu_sec", total / 100, "rss_bytes_per_sec",
					      version->rss_per_sec));
	ck_assert_int_eq(capture_add_profile(capture, axis_names[axis], profile), 0);
}

static struct capture *capture_of(const struct version *version)
{
	auto_json json_t *meta = json_pack("{si si s{}}", "format", 1, "duration_sec", DURATION_SEC, "axes");
	struct capture *capture;
	struct error error;

	ck_assert_int_eq(capture_new("capture", meta, &capture, &error), 0);
	if (version->command_sec > 0)
		json_object_update_new(meta, json_pack("{sf ss s{ss}}", "duration_sec", version->command_sec,
						       "ended", "exited", "target", "kind", "command"));
	for (enum axis axis = 0; axis < AXIS_COUNT; axis++) {
		bool lacking = axis == AXIS_INUSE && version->lacks_inuse;

		json_object_set_new(
			json_object_get(meta, "axes"), axis_names[axis],
			lacking ? json_pack("{ss ss}", "state", "unavailable", "reason", "too hot")
				: json_pack("{ss sf}", "state", "complete", "coverage",
					    version->coverage ?: 0.1));
		if (!lacking)
			add_axis(capture, axis, version);
	}
	return capture;
}

/* Valid until the next call. */
static json_t *compare(const struct version *base, const struct version *head, const struct version *second)
{
	auto_capture struct capture *old = capture_of(base);
	auto_capture struct capture *new = capture_of(head);
	auto_capture struct capture *again = second ? capture_of(second) : NULL;
	struct diff_input input = { &old, (struct capture *[]){ new, again }, 1, second ? 2 : 1 };
	static json_t *diff;
	struct error error;

	json_decref(diff);
	ck_assert_int_eq(diff_compare(&input, &diff, &error), 0);
	return diff;
}

/* Such as "regressed lock price +offcpu;", for each finding. */
static const char *told(const json_t *diff, const char *list)
{
	static char text[1024];
	FILE *out = fmemopen(text, sizeof(text), "w");
	const json_t *finding, *evidence;
	size_t i, j;

	text[0] = '\0';
	json_array_foreach(json_object_get(diff, list), i, finding) {
		fprintf(out, "%s %s %s", text_at(finding, "direction"), text_at(finding, "axis"),
			text_at(finding, "function"));
		json_array_foreach(json_object_get(finding, "evidence"), j, evidence)
			fprintf(out, " +%s", text_at(evidence, "axis"));
		fputs(json_is_true(json_object_get(finding, "confirmed")) ? " confirmed;" : ";", out);
	}
	fclose(out);
	return text;
}

#define VERSION(...) (&(struct version){ __VA_ARGS__ })
#define WITH(...) VERSION(.added = { __VA_ARGS__ })
#define USUAL VERSION()
#define assert_told(base, head, text) ck_assert_str_eq(told(compare(base, head, NULL), "findings"), text)

static const struct version syncing = { { { AXIS_SYSCALL, "main;serve;store;@fsync", 1000 },
					  { AXIS_CPU, "main;serve;store;#vfs_fsync", 10, 10 * MS } } };

START_TEST(one_cause_on_several_axes_is_one_story)
{
	assert_told(USUAL, &syncing, "regressed syscall store +cpu;");
	assert_told(USUAL,
		    WITH({ AXIS_LOCK, "main;serve;price", 900 * MS },
			 { AXIS_OFFCPU, "main;serve;price;#futex_wait", 900 * MS },
			 { AXIS_SYSCALL, "main;serve;price;@futex", 2000 }),
		    "regressed lock price +syscall +offcpu;");
	assert_told(USUAL,
		    WITH({ AXIS_INUSE, "main;serve;price", 1000, 4096 },
			 { AXIS_FAULT, "main;serve;price", 1000 }),
		    "regressed inuse price +fault;");
	assert_told(USUAL,
		    WITH({ AXIS_EVENT, "main;serve;price;@failed connect", 200 },
			 { AXIS_SYSCALL, "main;serve;price;@connect", 200, 1, "ECONNREFUSED" }),
		    "regressed event price +syscall +syscall;");
}
END_TEST

START_TEST(two_causes_stay_two_findings)
{
	assert_told(
		USUAL,
		WITH({ AXIS_LOCK, "main;serve;price", 2000 * MS }, { AXIS_EVENT, "main;sweep;@fork", 10 }),
		"regressed lock price;regressed event sweep;");
}
END_TEST

START_TEST(a_shared_helper_is_not_blamed_for_its_caller)
{
	assert_told(USUAL, WITH({ AXIS_ALLOC, "main;serve;render;xmalloc", 5e6, 8 }),
		    "regressed alloc render +alloc;");
}
END_TEST

START_TEST(a_renamed_function_is_no_change)
{
	assert_told(USUAL,
		    VERSION({ { AXIS_ALLOC, "main;serve;draw;xmalloc", 5000, 900 } },
			    .without = "render;xmalloc"),
		    "");
}
END_TEST

START_TEST(traffic_alone_moves_nothing)
{
	assert_told(USUAL, VERSION(.load = 5), "");
	assert_told(USUAL, VERSION(.load = 0.2), "");
}
END_TEST

START_TEST(idle_waiting_is_no_regression_and_waiting_for_a_disk_is)
{
	assert_told(USUAL,
		    WITH({ AXIS_OFFCPU, "main;pool;#futex_wait", 9000 * MS },
			 { AXIS_SYSCALL, "main;pool;@clock_nanosleep", 500 }),
		    "");
	assert_told(USUAL, WITH({ AXIS_OFFCPU, "main;pool;#io_schedule", 9000 * MS }),
		    "regressed offcpu pool;");
}
END_TEST

START_TEST(trivia_are_not_findings)
{
	assert_told(VERSION(.coverage = 1),
		    VERSION({ { AXIS_ALLOC, "main;serve;price", 100, 8 } }, .coverage = 1), "");
	assert_told(VERSION(.coverage = 1),
		    VERSION({ { AXIS_ALLOC, "main;serve;price", 3000, 8 } }, .coverage = 1),
		    "regressed alloc price;");
}
END_TEST

START_TEST(new_is_said_only_when_the_base_would_have_seen_it)
{
	const struct version denied = { { { AXIS_SYSCALL, "main;sweep;@openat", 2, 1, "EACCES" } },
					.coverage = 1 };

	assert_told(VERSION(.coverage = 0.005), &denied, "");
	assert_contains(text_at(compare(VERSION(.coverage = 1), &denied, NULL), "headline"),
			"Regressed (unconfirmed): New in sweep: openat EACCES errors");
	assert_contains(text_at(compare(&denied, VERSION(.coverage = 1), NULL), "headline"),
			"Improved (unconfirmed): Gone from sweep: openat EACCES errors");
}
END_TEST

START_TEST(cost_per_message_shows_a_uniform_slowdown)
{
	assert_told(USUAL, VERSION(.cpu_factor = 2), "regressed cpu [whole program];");
	assert_told(USUAL, VERSION(.load = 2), "");
	/* A server that was saturated already serves fewer messages with the same CPU time. */
	assert_told(VERSION(.cpu_factor = 3), VERSION(.cpu_factor = 9, .load = 1.0 / 3),
		    "regressed cpu [whole program];");
}
END_TEST

START_TEST(without_inuse_faults_and_the_rss_name_a_leak)
{
	struct version leaking = { { { AXIS_FAULT, "main;serve;price", 50 } }, .lacks_inuse = true };

	json_t *diff = compare(VERSION(.lacks_inuse = true), &leaking, NULL);

	ck_assert_str_eq(text_at(diff, "verdict"), "unchanged");
	ck_assert_str_eq(text_at(json_array_get(json_object_get(diff, "skipped"), 0), "reason"),
			 "it is unavailable in the base: too hot");
	leaking.rss_per_sec = 50 * 4096;
	assert_contains(text_at(compare(VERSION(.lacks_inuse = true), &leaking, NULL), "headline"),
			"Memory seems to leak in price: the RSS grows by 200.00 KiB a second");
}
END_TEST

START_TEST(a_second_head_confirms_or_withdraws_a_story)
{
	ck_assert_str_eq(told(compare(USUAL, &syncing, &syncing), "findings"),
			 "regressed syscall store +cpu confirmed;");

	json_t *diff = compare(USUAL, &syncing, USUAL);

	ck_assert_str_eq(text_at(diff, "verdict"), "unchanged");
	ck_assert_str_eq(told(diff, "withdrawn"), "regressed syscall store +cpu;");
}
END_TEST

START_TEST(an_idle_service_can_regress_on_another_axis)
{
	assert_told(VERSION(.cpu_factor = 0.005),
		    VERSION({ { AXIS_EVENT, "main;sweep;@exec", 10 } }, .cpu_factor = 0.005),
		    "regressed event sweep;");
}
END_TEST

START_TEST(commands_compare_by_the_run_however_long_it_took)
{
	assert_told(VERSION(.command_sec = 60), VERSION(.command_sec = 300), "");
	assert_told(VERSION(.command_sec = 60),
		    VERSION({ { AXIS_IO, "main;sweep;@file write", 400 } }, .command_sec = 660),
		    "regressed io sweep;");
}
END_TEST

START_TEST(evidence_is_printed_for_people)
{
	void (*const printers[])(const json_t *, FILE *) = { diff_print_text, diff_print_markdown };
	json_t *diff = compare(USUAL, &syncing, NULL);

	for (size_t i = 0; i < ARRAY_SIZE(printers); i++) {
		char text[4096];
		FILE *out = fmemopen(text, sizeof(text), "w");

		printers[i](diff, out);
		fclose(out);
		assert_contains(text, "fsync calls per message (a change of ");
		assert_contains(text, "lso on cpu: store grew from ");
	}
}
END_TEST

static struct version any_run(void)
{
	return (struct version){ .load = drand48() < 0.5 ? 1 : exp2(2 * drand48() - 1),
				 .coverage = pow(0.01, drand48()),
				 .noise = 0.1 };
}

START_TEST(simulated_deploys_raise_few_false_alarms)
{
	int alarms = 0;

	for (int pair = 0; pair < SIMULATED_PAIRS; pair++) {
		struct version base = any_run(), head = any_run();

		alarms += told(compare(&base, &head, NULL), "findings")[0] != '\0';
	}
	ck_assert_int_le(alarms, SIMULATED_PAIRS / 100);
}
END_TEST

UNIT_TESTS("stories", one_cause_on_several_axes_is_one_story, two_causes_stay_two_findings,
	   a_shared_helper_is_not_blamed_for_its_caller, a_renamed_function_is_no_change,
	   traffic_alone_moves_nothing, idle_waiting_is_no_regression_and_waiting_for_a_disk_is,
	   trivia_are_not_findings, new_is_said_only_when_the_base_would_have_seen_it,
	   cost_per_message_shows_a_uniform_slowdown, without_inuse_faults_and_the_rss_name_a_leak,
	   a_second_head_confirms_or_withdraws_a_story, an_idle_service_can_regress_on_another_axis,
	   commands_compare_by_the_run_however_long_it_took, evidence_is_printed_for_people,
	   simulated_deploys_raise_few_false_alarms)
