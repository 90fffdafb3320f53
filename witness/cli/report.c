#include "witness/cli/report.h"

#include "common/text.h"
#include "witness/cli/callers.h"
#include "witness/formats/report.h"
#include "witness/formats/wall.h"
#include "witness/web/page.h"

#define DEFAULT_ROWS 25

enum {
	OPTION_AXIS = REPORT_OPTIONS_END,
	OPTION_TYPE,
};

int report_form_take(struct report_form *form, int option)
{
	switch (option) {
	case REPORT_TOP:
		if (text_to_integer(optarg, 1, INT32_MAX, &form->rows) < 0)
			return cli_bad_usage("--top takes a positive whole number, not '%s'", optarg);
		return STATUS_DONE;
	case CLI_REFUSED:
		return STATUS_USAGE;
	default:
		if (form->output)
			return cli_bad_usage("give only one of --json, --folded and --html");
		form->output = option;
		form->html_path = optarg;
		return STATUS_DONE;
	}
}

static int parse_arguments(int argc, char **argv, struct report_form *form)
{
	static const struct option options[] = {
		{ "axis", required_argument, NULL, OPTION_AXIS },
		{ "type", required_argument, NULL, OPTION_TYPE },
		REPORT_OPTIONS,
		{},
	};

	for (int option; (option = cli_next_option(argc, argv, options)) != CLI_END;) {
		if (option == OPTION_AXIS)
			form->axis = optarg;
		else if (option == OPTION_TYPE)
			form->type = optarg;
		else if (report_form_take(form, option) != STATUS_DONE)
			return STATUS_USAGE;
	}
	if (argc - optind != 1)
		return cli_bad_usage("give one INPUT: a capture folder or a profile file");
	if (form->rows && form->output)
		return cli_bad_usage("--top applies only to the text report");
	return STATUS_DONE;
}

static int print_json(const struct capture *capture, const struct report_form *form, struct error *error)
{
	auto_json json_t *report = NULL;
	int result = report_to_json(capture, form->axis, form->type, &report, error);

	if (result == 0)
		cli_print_json(report);
	return result;
}

int report_form_write(const struct report_form *form, const struct capture *capture, struct error *error)
{
	switch (form->output) {
	case REPORT_JSON:
		return print_json(capture, form, error);
	case REPORT_HTML:
		return page_write_report(form->html_path, capture, form->axis, form->type, error);
	case REPORT_FOLDED:
		return report_print_folded(capture, form->axis, form->type, stdout, error);
	default:
		return callers_print_report(capture, form->axis, form->type, form->rows ?: DEFAULT_ROWS,
					    stdout, error);
	}
}

/* A page offers the wall view whenever there can be one. */
static int add_views(struct capture *capture, const struct report_form *form, struct error *error)
{
	bool wants_wall = equals(form->axis ?: "", WALL_AXIS);
	int result = wants_wall || form->output == REPORT_HTML ? wall_add(capture, error) : 0;

	return result == -ENOENT && !wants_wall ? 0 : result;
}

static int run(int argc, char **argv)
{
	auto_capture struct capture *capture = NULL;
	struct report_form form = {};
	struct error error;

	if (parse_arguments(argc, argv, &form) != STATUS_DONE)
		return STATUS_USAGE;
	if (capture_load(argv[optind], &capture, &error) < 0 || add_views(capture, &form, &error) < 0 ||
	    report_form_write(&form, capture, &error) < 0)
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
