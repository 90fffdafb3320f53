#include "witness/formats/report.h"
#include "common/text.h"
#include "witness/cli/callers.h"
#include "witness/cli/cli.h"
#include "witness/formats/wall.h"
#include "witness/web/page.h"

#define DEFAULT_ROWS 25

enum {
	OPTION_AXIS = 256,
	OPTION_TYPE,
	OPTION_TOP,
	OPTION_JSON,
	OPTION_FOLDED,
	OPTION_HTML
};

struct request {
	const char *input, *axis, *type, *html_path;
	int64_t rows;
	int output; /* the option that chose it, or 0 for text */
};

static int take_option(struct request *request, int option)
{
	switch (option) {
	case OPTION_AXIS:
		request->axis = optarg;
		return STATUS_DONE;
	case OPTION_TYPE:
		request->type = optarg;
		return STATUS_DONE;
	case OPTION_TOP:
		if (text_to_integer(optarg, 1, INT32_MAX, &request->rows) < 0)
			return cli_bad_usage("--top takes a positive whole number, not '%s'", optarg);
		return STATUS_DONE;
	case CLI_REFUSED:
		return STATUS_USAGE;
	default:
		if (request->output)
			return cli_bad_usage("give only one of --json, --folded and --html");
		request->output = option;
		request->html_path = optarg;
		return STATUS_DONE;
	}
}

static int parse_arguments(int argc, char **argv, struct request *request)
{
	static const struct option options[] = {
		{ "axis", required_argument, NULL, OPTION_AXIS },
		{ "type", required_argument, NULL, OPTION_TYPE },
		{ "top", required_argument, NULL, OPTION_TOP },
		{ "json", no_argument, NULL, OPTION_JSON },
		{ "folded", no_argument, NULL, OPTION_FOLDED },
		{ "html", required_argument, NULL, OPTION_HTML },
		{},
	};

	for (int option; (option = cli_next_option(argc, argv, options)) != CLI_END;)
		if (take_option(request, option) != STATUS_DONE)
			return STATUS_USAGE;
	if (argc - optind != 1)
		return cli_bad_usage("give one INPUT: a capture folder or a profile file");
	if (request->rows && request->output)
		return cli_bad_usage("--top applies only to the text report");
	request->input = argv[optind];
	return STATUS_DONE;
}

static int print_json(const struct capture *capture, const struct request *request, struct error *error)
{
	auto_json json_t *report = NULL;
	int result = report_to_json(capture, request->axis, request->type, &report, error);

	if (result == 0)
		cli_print_json(report);
	return result;
}

static int write_output(const struct capture *capture, const struct request *request, struct error *error)
{
	switch (request->output) {
	case OPTION_JSON:
		return print_json(capture, request, error);
	case OPTION_HTML:
		return page_write_report(request->html_path, capture, request->axis, request->type, error);
	case OPTION_FOLDED:
		return report_print_folded(capture, request->axis, request->type, stdout, error);
	default:
		return callers_print_report(capture, request->axis, request->type,
					    request->rows ?: DEFAULT_ROWS, stdout, error);
	}
}

/* A page offers the wall view whenever there can be one. */
static int add_views(struct capture *capture, const struct request *request, struct error *error)
{
	bool wants_wall = equals(request->axis ?: "", WALL_AXIS);
	int result = wants_wall || request->output == OPTION_HTML ? wall_add(capture, error) : 0;

	return result == -ENOENT && !wants_wall ? 0 : result;
}

static int run(int argc, char **argv)
{
	auto_capture struct capture *capture = NULL;
	struct request request = {};
	struct error error;

	if (parse_arguments(argc, argv, &request) != STATUS_DONE)
		return STATUS_USAGE;
	if (capture_load(request.input, &capture, &error) < 0 || add_views(capture, &request, &error) < 0 ||
	    write_output(capture, &request, &error) < 0)
		return cli_fail(&error);
	return STATUS_DONE;
}

const struct subcommand report_subcommand = {
	.name = "report",
	.summary = "show where one capture or profile file spends its time",
	.help = "usage: witness report INPUT [--axis A] [--type T] [--top N | --json | --folded | --html FILE]\n"
		"\n"
		"INPUT is a capture folder, or a pprof, folded or JFR file, gzipped or not.\n"
		"\n"
		"  --axis A     the axis to show, or wall for cpu plus offcpu (default: the one that has\n"
		"               --type, else the first and a few lines on each of the others)\n"
		"  --type T     the sample type to show, such as samples or alloc_space\n"
		"  --top N      how many functions to list (default: 25)\n"
		"  --json       print every function as JSON\n"
		"  --folded     print folded stacks\n"
		"  --html FILE  write a flame graph as one self-contained page\n"
		"\n"
		"example: witness report heap.pb.gz --type alloc_space --html heap.html\n",
	.run = run,
};
