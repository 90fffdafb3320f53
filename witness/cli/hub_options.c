#include "witness/cli/hub_options.h"

#include <stdio.h>

#include "common/text.h"
#include "witness/cli/cli.h"
#include "witness/formats/directory.h"

#define SYSTEM_DATA_DIR "/var/lib/witness-hub"
#define WITH_VALUE(option, name) [option] = { name, required_argument, NULL, option }
#define FLAG(option, name) [option] = { name, no_argument, NULL, option }

static const struct option long_options[OPTION_COUNT + 1] = {
	WITH_VALUE(OPTION_DATA_DIR, "data-dir"),
	WITH_VALUE(OPTION_LISTEN, "listen"),
	WITH_VALUE(OPTION_TLS_CERT, "tls-cert"),
	WITH_VALUE(OPTION_TLS_KEY, "tls-key"),
	FLAG(OPTION_PLAIN_HTTP, "plain-http"),
	WITH_VALUE(OPTION_HOST_NAME, "host-name"),
	WITH_VALUE(OPTION_TENANT, "tenant"),
	WITH_VALUE(OPTION_KIND, "kind"),
	WITH_VALUE(OPTION_NAME, "name"),
	WITH_VALUE(OPTION_EXPIRES, "expires"),
	WITH_VALUE(OPTION_USES, "uses"),
	WITH_VALUE(OPTION_RATE, "rate"),
	WITH_VALUE(OPTION_EXPIRY, "request-expiry"),
	WITH_VALUE(OPTION_STORAGE, "storage"),
	WITH_VALUE(OPTION_RETENTION, "retention"),
	WITH_VALUE(OPTION_SERVICE, "service"),
	WITH_VALUE(OPTION_MAX_SERIES, "max-series"),
	WITH_VALUE(OPTION_MAX_DISK, "max-disk"),
	WITH_VALUE(OPTION_LIMIT, "limit"),
	FLAG(OPTION_JSON, "json"),
};

static int choose_data_dir(struct hub_options *options)
{
	bool is_system = geteuid() == 0 || access(SYSTEM_DATA_DIR, F_OK) == 0;
	const char *const places[][2] = {
		{ options->values[OPTION_DATA_DIR], "" },
		{ is_system ? SYSTEM_DATA_DIR : NULL, "" },
		{ getenv("XDG_STATE_HOME"), "/witness/hub" },
		{ getenv("HOME"), "/.local/state/witness/hub" },
	};

	if (directory_choose(places, ARRAY_SIZE(places), options->data_dir) < 0)
		return cli_bad_usage("the hub's data has no place; give a usable --data-dir");
	return 0;
}

int hub_options_parse(int argc, char **argv, struct hub_options *options)
{
	size_t name_count = 0;

	for (int option; (option = cli_next_option(argc, argv, long_options)) != CLI_END;) {
		if (option == CLI_REFUSED)
			return STATUS_USAGE;
		if (optarg && !*optarg)
			return cli_bad_usage("--%s is empty", long_options[option].name);
		if (option == OPTION_HOST_NAME && name_count == HUB_HOST_NAMES_MAX)
			return cli_bad_usage("--host-name may be given %d times", HUB_HOST_NAMES_MAX);
		if (option == OPTION_HOST_NAME)
			options->host_names[name_count++] = optarg;
		options->values[option] = optarg ?: "";
	}
	options->words = argv + optind;
	return choose_data_dir(options);
}

int hub_options_check(const struct hub_options *options, unsigned int allowed, const char *command)
{
	for (int option = 0; option < OPTION_COUNT; option++)
		if (options->values[option] && !((allowed | TAKES(DATA_DIR)) & 1U << option))
			return cli_bad_usage("'%s' does not take --%s", command, long_options[option].name);
	return 0;
}

int hub_options_number(const struct hub_options *options, enum hub_option option, int64_t highest,
		       int64_t *value)
{
	const char *text = options->values[option];

	if (text && text_to_integer(text, 1, highest, value) < 0)
		return cli_bad_usage("--%s must be a whole number from 1 to %lld, not '%s'",
				     long_options[option].name, (long long)highest, text);
	return 0;
}

int hub_options_duration(const struct hub_options *options, enum hub_option option, int64_t highest_sec,
			 int64_t *value_sec)
{
	const char *text = options->values[option];

	return text ? cli_read_duration(long_options[option].name, text, highest_sec, value_sec) : 0;
}
