#include <stdio.h>

#include "common/base.h"
#include "witness/cli/cli.h"

extern const struct subcommand capture_subcommand;
extern const struct subcommand report_subcommand;
extern const struct subcommand diff_subcommand;
extern const struct subcommand history_subcommand;
extern const struct subcommand query_subcommand;
extern const struct subcommand doctor_subcommand;
extern const struct subcommand push_subcommand;
extern const struct subcommand request_subcommand;
extern const struct subcommand hub_subcommand;
extern const struct subcommand agent_subcommand;

static const struct subcommand *const subcommands[] = {
	&capture_subcommand,
	&report_subcommand,
	&diff_subcommand,
	&history_subcommand,
	&query_subcommand,
	&doctor_subcommand,
	&agent_subcommand,
	&request_subcommand,
	&hub_subcommand,
	&push_subcommand,
	NULL,
};

static void print_overview(FILE *out)
{
	fputs("Witness tells what changed inside a process between two deploys.\n\n"
	      "usage: witness SUBCOMMAND [OPTION]...\n\n",
	      out);
	for (size_t i = 0; subcommands[i]; i++)
		fprintf(out, "  %-9s %s\n", subcommands[i]->name, subcommands[i]->summary);
	fputs("\n'witness SUBCOMMAND --help' gives its options.\n", out);
}

static bool is_help(const char *argument)
{
	return equals(argument, "--help") || equals(argument, "-h");
}

static int run_subcommand(int argc, char **argv)
{
	for (int i = 1; i < argc && !equals(argv[i], "--"); i++) {
		if (is_help(argv[i])) {
			fputs(cli_subcommand->help, stdout);
			return STATUS_DONE;
		}
	}
	return cli_subcommand->run(argc, argv);
}

static int dispatch(int argc, char **argv)
{
	if (argc < 2) {
		print_overview(stderr);
		return STATUS_USAGE;
	}
	if (is_help(argv[1]) || equals(argv[1], "help")) {
		print_overview(stdout);
		return STATUS_DONE;
	}
	if (equals(argv[1], "--version")) {
		puts("witness " WITNESS_VERSION);
		return STATUS_DONE;
	}
	for (size_t i = 0; subcommands[i]; i++) {
		if (equals(argv[1], subcommands[i]->name)) {
			cli_subcommand = subcommands[i];
			return run_subcommand(argc - 1, argv + 1);
		}
	}
	return cli_bad_usage("unknown subcommand '%s'", argv[1]);
}

int main(int argc, char **argv)
{
	int status = dispatch(argc, argv);

	if (fflush(stdout) != 0 || ferror(stdout)) {
		log_line("cannot write the result: %m");
		return STATUS_FAILED;
	}
	return status;
}
