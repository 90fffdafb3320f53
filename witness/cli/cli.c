#include "witness/cli/cli.h"

#include <stdarg.h>
#include <stdio.h>

#include "common/base.h"

const struct subcommand *cli_subcommand;

__attribute__((format(printf, 1, 0))) static void say(const char *format, va_list arguments)
{
	char raw[ERROR_TEXT_MAX];
	struct error clean;

	vsnprintf(raw, sizeof(raw), format, arguments);
	error_format(&clean, "%s", raw);
	fprintf(stderr, "witness: %s\n", clean.text);
}

void cli_say(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	say(format, arguments);
	va_end(arguments);
}

int cli_fail(const struct error *error)
{
	cli_say("%s", error->text);
	return STATUS_FAILED;
}

int cli_bad_usage(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	say(format, arguments);
	va_end(arguments);
	fprintf(stderr, "See 'witness %s%s--help'.\n", cli_subcommand ? cli_subcommand->name : "",
		cli_subcommand ? " " : "");
	return STATUS_USAGE;
}

int cli_next_option(int argc, char **argv, const struct option *options)
{
	int option = getopt_long(argc, argv, ":", options, NULL);

	if (option == ':')
		cli_bad_usage("%s needs a value", argv[optind - 1]);
	else if (option == '?' && optopt && !starts_with(argv[optind - 1], "--"))
		cli_bad_usage("unknown option -%c", optopt);
	else if (option == '?')
		cli_bad_usage("unknown option %s", argv[optind - 1]);
	else
		return option;
	return CLI_REFUSED;
}

void cli_print_json(const json_t *value)
{
	json_dumpf(value, stdout, JSON_INDENT(2) | JSON_REAL_PRECISION(10));
	putchar('\n');
}
