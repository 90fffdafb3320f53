#include <sys/stat.h>

#include "witness/cli/cli.h"
#include "witness/diff/diff.h"
#include "witness/web/page.h"

enum {
	OPTION_BASE = 256,
	OPTION_HEAD,
	OPTION_OWN,
	OPTION_FAIL,
	OPTION_JSON,
	OPTION_MARKDOWN,
	OPTION_HTML
};

struct inputs {
	vec_of(const char *) paths;
	vec_of(struct capture *) captures;
};

struct request {
	struct inputs base, head;
	const char *own_pattern, *html_path;
	bool fail_on_regression;
	int output; /* the option that chose it, or 0 for text */
};

static void inputs_free(struct inputs *inputs)
{
	vec_for_each(capture, &inputs->captures)
		capture_free(*capture);
	vec_free(&inputs->captures);
	vec_free(&inputs->paths);
}

static void request_free(struct request *request)
{
	inputs_free(&request->base);
	inputs_free(&request->head);
}

static bool is_same_file(const char *a, const char *b)
{
	struct stat first, second;

	return stat(a, &first) == 0 && stat(b, &second) == 0 && first.st_dev == second.st_dev &&
	       first.st_ino == second.st_ino;
}

static int add_input(struct inputs *inputs, const char *option, const char *path)
{
	/* A copy would pass for a replicate, and confirm whatever the original shows. */
	vec_for_each(known, &inputs->paths)
		if (is_same_file(*known, path))
			return cli_bad_usage("%s names '%s' twice: each must be a run of its own", option,
					     path);
	if (vec_push(&inputs->paths, path) < 0)
		return cli_fail(&(struct error){ "out of memory" });
	return STATUS_DONE;
}

static int take_option(struct request *request, int option)
{
	switch (option) {
	case OPTION_BASE:
		return add_input(&request->base, "--base", optarg);
	case OPTION_HEAD:
		return add_input(&request->head, "--head", optarg);
	case OPTION_OWN:
		if (request->own_pattern)
			return cli_bad_usage("give --own once, and join its patterns with '|'");
		request->own_pattern = optarg;
		return STATUS_DONE;
	case OPTION_FAIL:
		request->fail_on_regression = true;
		return STATUS_DONE;
	case CLI_REFUSED:
		return STATUS_USAGE;
	default:
		if (request->output)
			return cli_bad_usage("give only one of --json, --markdown and --html");
		request->output = option;
		request->html_path = optarg;
		return STATUS_DONE;
	}
}

static int parse_arguments(int argc, char **argv, struct request *request)
{
	static const struct option options[] = {
		{ "base", required_argument, NULL, OPTION_BASE },
		{ "head", required_argument, NULL, OPTION_HEAD },
		{ "own", required_argument, NULL, OPTION_OWN },
		{ "fail-on-regression", no_argument, NULL, OPTION_FAIL },
		{ "json", no_argument, NULL, OPTION_JSON },
		{ "markdown", no_argument, NULL, OPTION_MARKDOWN },
		{ "html", required_argument, NULL, OPTION_HTML },
		{},
	};
	struct error error;

	for (int option, status; (option = cli_next_option(argc, argv, options)) != CLI_END;)
		if ((status = take_option(request, option)) != STATUS_DONE)
			return status;
	if (optind < argc)
		return cli_bad_usage("'%s' needs its own --base or --head", argv[optind]);
	if (!request->base.paths.count || !request->head.paths.count)
		return cli_bad_usage("give at least one --base and one --head");
	if (request->own_pattern && diff_check_pattern(request->own_pattern, &error) < 0)
		return cli_bad_usage("--own: %s", error.text);
	return STATUS_DONE;
}

static int load(struct inputs *inputs, struct error *error)
{
	if (vec_reserve(&inputs->captures, inputs->paths.count) < 0)
		return error_set(error, -ENOMEM, "out of memory");
	vec_for_each(path, &inputs->paths) {
		int result = capture_load(*path, &inputs->captures.items[inputs->captures.count], error);

		if (result < 0)
			return result;
		inputs->captures.count++;
	}
	return 0;
}

static int run(int argc, char **argv)
{
	auto_release(request_free) struct request request = {};
	auto_json json_t *diff = NULL;
	struct error error;
	int status = parse_arguments(argc, argv, &request);

	if (status != STATUS_DONE)
		return status;
	if (load(&request.base, &error) < 0 || load(&request.head, &error) < 0)
		return cli_fail(&error);

	struct diff_input input = { request.base.captures.items, request.head.captures.items,
				    request.base.captures.count, request.head.captures.count,
				    request.own_pattern };

	if (diff_compare(&input, &diff, &error) < 0 ||
	    (request.output == OPTION_HTML && page_write_diff(request.html_path, &input, diff, &error) < 0))
		return cli_fail(&error);
	if (request.output == OPTION_JSON)
		cli_print_json(diff);
	else if (request.output == OPTION_MARKDOWN)
		diff_print_markdown(diff, stdout);
	else
		diff_print_text(diff, stdout);
	return request.fail_on_regression && diff_is_regression(diff) ? STATUS_REGRESSION : STATUS_DONE;
}

const struct subcommand diff_subcommand = {
	.name = "diff",
	.summary = "say what changed between the captures of two versions",
	.help = "usage: witness diff --base INPUT [--base INPUT]... --head INPUT [--head INPUT]...\n"
		"                    [--own REGEX] [--json | --markdown | --html FILE] [--fail-on-regression]\n"
		"\n"
		"INPUT is a capture folder, or a pprof, folded or JFR file, gzipped or not.\n"
		"\n"
		"  --base INPUT          a run of the old version; more runs show smaller changes\n"
		"  --head INPUT          a run of the new version; a second one confirms or withdraws findings\n"
		"  --own REGEX           a PCRE2 pattern for the names of first-party functions\n"
		"                        (default: recognised by mapping, source path and package)\n"
		"  --json                print the verdict as JSON\n"
		"  --markdown            print the verdict for a pull request\n"
		"  --html FILE           also write a differential flame graph as one self-contained page\n"
		"  --fail-on-regression  exit with status 3 if the verdict is 'regressed'\n"
		"\n"
		"example: witness diff --base v1-a --base v1-b --head v2 --own '^main\\.'\n",
	.run = run,
};
