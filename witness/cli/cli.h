/* What the subcommands share. Results go to stdout; progress and errors go to stderr. */
#pragma once

#include <getopt.h>
#include <jansson.h>

#include "common/error.h"
#include "witness/log.h"

enum exit_status {
	STATUS_DONE,
	STATUS_FAILED,
	STATUS_USAGE,
	STATUS_REGRESSION,
};

struct subcommand {
	const char *name, *summary;
	const char *help;		   /* usage, options and an example */
	int (*run)(int argc, char **argv); /* argv[0] is the name; returns an exit status */
};

/* The subcommand being run, for its name and help. */
extern const struct subcommand *cli_subcommand;

/* Print the message and return STATUS_FAILED and STATUS_USAGE. */
int cli_fail(const struct error *error);
int cli_bad_usage(const char *format, ...) __attribute__((format(printf, 1, 2)));

#define CLI_END (-1)	 /* operands start at optind */
#define CLI_REFUSED (-2) /* already reported: return STATUS_USAGE */

/* The `val` of the next long option, with its value in optarg. main() has dealt with --help. */
int cli_next_option(int argc, char **argv, const struct option *options);

/* Seconds, or a number with s, m, h or d, of at least 1 s. Returns 0, or STATUS_USAGE after reporting it. */
int cli_read_duration(const char *option, const char *text, int64_t highest_sec, int64_t *ret_sec);

void cli_print_json(const json_t *value);
