/* The command line of `witness hub`, for serving and for every admin command. */
#pragma once

#include <limits.h>

#include "common/base.h"

#define HUB_HOST_NAMES_MAX 16

enum hub_option {
	OPTION_DATA_DIR,
	OPTION_LISTEN,
	OPTION_TLS_CERT,
	OPTION_TLS_KEY,
	OPTION_PLAIN_HTTP,
	OPTION_HOST_NAME,
	OPTION_TENANT,
	OPTION_KIND,
	OPTION_NAME,
	OPTION_EXPIRES,
	OPTION_USES,
	OPTION_RATE,
	OPTION_EXPIRY,
	OPTION_STORAGE,
	OPTION_RETENTION,
	OPTION_SERVICE,
	OPTION_MAX_SERIES,
	OPTION_MAX_DISK,
	OPTION_LIMIT,
	OPTION_JSON,
	OPTION_COUNT,
};

#define TAKES(option) (1U << OPTION_##option)

struct hub_options {
	const char *values[OPTION_COUNT]; /* NULL when not given, and "" for a flag that was */
	const char *host_names[HUB_HOST_NAMES_MAX + 1];
	char **words; /* the operands, ending in NULL */
	char data_dir[PATH_MAX];
};

/* These return an exit status, having reported any mistake. */
int hub_options_parse(int argc, char **argv, struct hub_options *options);
int hub_options_check(const struct hub_options *options, unsigned int allowed, const char *command);

/* These leave `value` as it is when the option was not given. The lowest is 1. */
int hub_options_number(const struct hub_options *options, enum hub_option option, int64_t highest,
		       int64_t *value);
/* Seconds, or a number with s, m, h or d. */
int hub_options_duration(const struct hub_options *options, enum hub_option option, int64_t highest_sec,
			 int64_t *value_sec);
