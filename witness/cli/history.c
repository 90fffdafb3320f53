#include "witness/store/history.h"

#include <stdio.h>

#include "witness/cli/cli.h"
#include "witness/cli/columns.h"
#include "witness/diff/fields.h"

static const struct column columns[] = {
	{ "ID", "id" },
	{ "STARTED", "started_at" },
	{ "WORKLOAD", "workload" },
	{ "ENV", "env" },
	{ "VERSION", "version" },
	{ "KIND", "kind" },
	{ "SECONDS", "duration_sec" },
	{ "BASELINE", "baseline" },
	{ "VERDICT", "verdict" },
	{},
};

static void print_table(json_t *captures)
{
	json_t *capture;
	size_t i;

	json_array_foreach(captures, i, capture) {
		const json_t *finding =
			json_array_get(json_object_get(json_object_get(capture, "diff"), "findings"), 0);

		if (finding)
			json_object_set_new(capture, "verdict",
					    json_sprintf("%s: %s", text_at(capture, "verdict"),
							 text_at(finding, "function")));
	}
	columns_print(captures, columns);
}

static int list(const char *directory, json_t **ret, struct error *error)
{
	auto_release(history_closep) struct history *history = NULL;

	if (history_exists(directory))
		return history_open(directory, &history, error) ?: history_list(history, ret, error);
	*ret = json_array();
	return 0;
}

static int run(int argc, char **argv)
{
	static const struct option options[] = {
		{ "state-dir", required_argument, NULL, 's' },
		{ "json", no_argument, NULL, 'j' },
		{},
	};
	auto_json json_t *captures = NULL;
	const char *state_dir = NULL;
	char directory[PATH_MAX];
	struct error error;
	bool json = false;

	for (int option; (option = cli_next_option(argc, argv, options)) != CLI_END;) {
		if (option == CLI_REFUSED)
			return STATUS_USAGE;
		if (option == 's')
			state_dir = optarg;
		json |= option == 'j';
	}
	if (optind < argc)
		return cli_bad_usage("unexpected argument '%s'", argv[optind]);
	if (state_dir && !*state_dir)
		return cli_bad_usage("--state-dir is empty");
	if (history_choose_directory(state_dir, directory, &error) < 0 ||
	    list(directory, &captures, &error) < 0)
		return cli_fail(&error);
	if (json)
		cli_print_json(captures);
	else if (json_array_size(captures))
		print_table(captures);
	else
		log_line("no captures in %s; 'witness capture --version V' adds one", directory);
	return STATUS_DONE;
}

const struct subcommand history_subcommand = {
	.name = "history",
	.summary = "list the stored captures with their verdicts",
	.help = "usage: witness history [--state-dir DIR] [--json]\n\n"
		"  --state-dir DIR  where the history is (RUNNER_IDENTITY_DIR, else ~/.local/state/witness)\n"
		"  --json           print each capture.json with its id, baseline, verdict and diff\n\n"
		"Captures are listed oldest first. 'witness capture --version V' adds one.\n",
	.run = run,
};
