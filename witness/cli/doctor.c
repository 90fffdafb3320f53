#include <stdio.h>

#include "witness/agent/checkup.h"
#include "witness/cli/cli.h"
#include "witness/collector/subprocess.h"

static const struct {
	const char *mark, *conclusion;
} grades[] = {
	[CHECK_OK] = { "ok", "Ready to capture." },
	[CHECK_WARNING] = { "warning", "Ready to capture, within the limits marked as warnings." },
	[CHECK_FAILED] = { "FAILED", "Not ready to capture: mend what is marked FAILED." },
};

static int run(int argc, char **argv)
{
	auto_release(checkup_release) struct checkup checkup = {};

	if (cli_next_option(argc, argv, (const struct option[]){ {} }) != CLI_END)
		return STATUS_USAGE;
	if (optind < argc)
		return cli_bad_usage("unexpected argument '%s'", argv[optind]);
	if (subprocess_prepare_parent() < 0)
		return STATUS_FAILED;
	checkup_run(&checkup);
	vec_for_each(check, &checkup.checks)
		printf("%-8s %s%s%s\n", grades[check->grade].mark, check->name,
		       *check->detail.text ? ": " : "", check->detail.text);
	printf("\n%s\n", grades[checkup.worst].conclusion);
	return checkup.worst == CHECK_FAILED ? STATUS_FAILED : STATUS_DONE;
}

const struct subcommand doctor_subcommand = {
	.name = "doctor",
	.summary = "check that this user can capture on this host",
	.help = "usage: witness doctor\n\n"
		"Runs ptop's self-check, then reads the target list and the history. Each problem comes with\n"
		"what it costs and how to mend it. The exit status is 1 when a capture could not work.\n",
	.run = run,
};
