#include "witness/cli/capture_options.h"

#include <math.h>
#include <stdio.h>

#include "common/text.h"
#include "witness/cli/cli.h"

#define BUDGET_PERCENT_MIN 0.1
#define DEFAULT_DURATION_MS 60000
#define DEFAULT_WARMUP_MS 5000
#define UNSET UINT32_MAX

static const struct option long_options[] = {
	{ "pid", required_argument, NULL, 'p' },	  { "workload", required_argument, NULL, 'w' },
	{ "duration", required_argument, NULL, 'd' },	  { "warmup", required_argument, NULL, 'W' },
	{ "hz", required_argument, NULL, 'z' },		  { "axes", required_argument, NULL, 'a' },
	{ "budget", required_argument, NULL, 'b' },	  { "out", required_argument, NULL, 'o' },
	{ "version", required_argument, NULL, 'v' },	  { "env", required_argument, NULL, 'e' },
	{ "kind", required_argument, NULL, 'k' },	  { "state-dir", required_argument, NULL, 's' },
	{ "push", required_argument, NULL, 'P' },	  { "json", no_argument, NULL, 'j' },
	{ "fail-on-regression", no_argument, NULL, 'f' }, {},
};

static int read_whole(const char *name, int64_t highest, uint32_t *ret)
{
	int64_t value;

	if (text_to_integer(optarg, 1, highest, &value) < 0)
		return cli_bad_usage("%s must be a whole number from 1 to %lld, not '%s'", name,
				     (long long)highest, optarg);
	*ret = value;
	return 0;
}

static int read_seconds(const char *name, int lowest, int highest, uint32_t *ret_ms)
{
	char *end;
	double seconds = strtod(optarg, &end);

	if (end == optarg || *end || !(seconds >= lowest && seconds <= highest))
		return cli_bad_usage("%s must be a number of seconds from %d to %d, not '%s'", name, lowest,
				     highest, optarg);
	*ret_ms = seconds * 1000;
	return 0;
}

static int read_budget(uint32_t *ret_ppm)
{
	char *end;
	double percent = strtod(optarg, &end);

	if (end == optarg || (*end && !equals(end, "%")) ||
	    !(percent >= BUDGET_PERCENT_MIN && percent <= 100))
		return cli_bad_usage("--budget must be a percentage from %g to 100, not '%s'",
				     BUDGET_PERCENT_MIN, optarg);
	*ret_ppm = lround(percent * MILLION / 100);
	return 0;
}

/* An empty value is most often a shell variable that was never set. */
static int read_value(const char *name, const char **ret)
{
	*ret = optarg;
	return *optarg ? 0 : cli_bad_usage("%s is empty", name);
}

static int check_label(const char *name)
{
	if (strlen(optarg) > WORKLOAD_NAME_MAX || !text_is_clean(optarg, strlen(optarg)))
		return cli_bad_usage("%s must be printable text of at most %d bytes, not '%s'", name,
				     WORKLOAD_NAME_MAX, optarg);
	return 0;
}

static int refuse_axis(const char *name)
{
	struct error known = { "" };

	for (int axis = 0; axis < AXIS_COUNT; axis++)
		error_format(&known, "%s%s%s", known.text, axis ? ", " : "", axis_names[axis]);
	return cli_bad_usage("unknown axis '%s'; --axes takes: %s", name, known.text);
}

static int read_axes(uint32_t *ret)
{
	char *rest = optarg, *name;

	*ret = 0;
	while ((name = strtok_r(NULL, ", ", &rest))) {
		int axis = axis_from_name(name);

		if (axis < 0)
			return refuse_axis(name);
		*ret |= 1U << axis;
	}
	return *ret ? 0 : refuse_axis("");
}

static int set_target(struct capture_request *request, enum target_kind kind)
{
	if (request->target_kind != UNSET)
		return cli_bad_usage("name only one target: --pid, --workload, or a command after --");
	request->target_kind = kind;
	return 0;
}

static int read_workload(struct capture_request *request)
{
	const char *name;

	snprintf(request->workload, sizeof(request->workload), "%s", optarg);
	return read_value("--workload", &name) ?: check_label("--workload");
}

static int read_option(struct capture_options *options, int option)
{
	struct capture_request *request = &options->job.request;
	struct capture_labels *labels = &options->job.labels;

	switch (option) {
	case 'p':
		return set_target(request, TARGET_PID) ?: read_whole("--pid", INT32_MAX, &request->pid);
	case 'w':
		return set_target(request, TARGET_WORKLOAD) ?: read_workload(request);
	case 'd':
		return read_seconds("--duration", 1, CAPTURE_DURATION_SEC_MAX, &request->duration_ms);
	case 'W':
		return read_seconds("--warmup", 0, CAPTURE_WARMUP_SEC_MAX, &request->warmup_ms);
	case 'z':
		return read_whole("--hz", CAPTURE_HZ_MAX, &request->hz);
	case 'a':
		return read_axes(&request->axes);
	case 'b':
		return read_budget(&request->budget_ppm);
	case 'o':
		return read_value("--out", &options->out_dir);
	case 'v':
		return read_value("--version", &labels->version) ?: check_label("--version");
	case 'e':
		labels->env = optarg;
		return check_label("--env");
	case 'k':
		labels->is_replicate = equals(optarg, "replicate");
		if (!labels->is_replicate && !equals(optarg, "head"))
			return cli_bad_usage("--kind must be head or replicate, not '%s'", optarg);
		return 0;
	case 's':
		return read_value("--state-dir", &options->state_dir);
	case 'P':
		return read_value("--push", &options->push_url);
	case 'j':
		options->json = true;
		return 0;
	case 'f':
		options->fail_on_regression = true;
		return 0;
	default:
		return STATUS_USAGE;
	}
}

static int complete(struct capture_options *options)
{
	struct collector_job *job = &options->job;
	struct capture_request *request = &job->request;

	if (request->target_kind == UNSET)
		return cli_bad_usage("name a target: --pid, --workload, or a command after --");
	if (request->warmup_ms == UNSET)
		request->warmup_ms = job->command ? 0 : DEFAULT_WARMUP_MS;
	if (request->duration_ms == UNSET)
		request->duration_ms = job->command ? CAPTURE_DURATION_SEC_MAX * 1000 : DEFAULT_DURATION_MS;
	if (job->command && request->warmup_ms)
		return cli_bad_usage("a command is captured from its start, so it takes no --warmup; "
				     "start it yourself and use --pid");
	if (options->fail_on_regression && !*job->labels.version)
		return cli_bad_usage("--fail-on-regression needs --version, or nothing is compared");
	return 0;
}

int capture_options_parse(int argc, char **argv, struct capture_options *ret)
{
	struct capture_options options = {
		.job.request = { .target_kind = UNSET,
				 .warmup_ms = UNSET,
				 .duration_ms = UNSET,
				 .hz = COLLECTOR_DEFAULT_HZ,
				 .axes = AXIS_ALL,
				 .budget_ppm = COLLECTOR_DEFAULT_BUDGET_PPM },
		.job.labels = { .version = "", .env = "" },
	};
	int own_count = 1, status = 0, option;

	while (own_count < argc && !equals(argv[own_count], "--"))
		own_count++;
	if (own_count + 1 < argc) {
		options.job.command = argv + own_count + 1;
		options.job.request.target_kind = TARGET_COMMAND;
	}
	while (status == 0 && (option = cli_next_option(own_count, argv, long_options)) != CLI_END)
		status = read_option(&options, option);
	if (status == 0 && optind < own_count)
		return cli_bad_usage("unexpected argument '%s'; a command goes after --", argv[optind]);
	status = status ?: complete(&options);
	if (status == 0)
		*ret = options;
	return status;
}
