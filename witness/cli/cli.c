#include "witness/cli/cli.h"

#include <stdarg.h>
#include <stdio.h>

#include "common/base.h"

const struct subcommand *cli_subcommand;

int cli_fail(const struct error *error)
{
	log_line("%s", error->text);
	return STATUS_FAILED;
}

int cli_bad_usage(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	log_line_from_list(format, arguments);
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

int cli_read_duration(const char *option, const char *text, int64_t highest_sec, int64_t *ret_sec)
{
	static const struct {
		const char *name;
		int64_t seconds;
	} units[] = { { "", 1 }, { "s", 1 }, { "m", 60 }, { "h", 3600 }, { "d", 86400 } };
	char *unit;
	long long count = strtoll(text, &unit, 10);

	for (size_t i = 0; i < ARRAY_SIZE(units); i++) {
		if (equals(unit, units[i].name) && count > 0 && count <= highest_sec / units[i].seconds) {
			*ret_sec = count * units[i].seconds;
			return 0;
		}
	}
	return cli_bad_usage("--%s must be a time such as 90s, 30m or 12h, from 1s to %lldd, not '%s'",
			     option, (long long)highest_sec / 86400, text);
}

void cli_print_json(const json_t *value)
{
	json_dumpf(value, stdout, JSON_INDENT(2) | JSON_REAL_PRECISION(10));
	putchar('\n');
}
