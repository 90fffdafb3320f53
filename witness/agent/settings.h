/* The settings of `witness run`, from its environment. */
#pragma once

#include <limits.h>

#include "witness/tunnel/message.h"

#define SETTINGS_URL_SIZE 1024
#define CAPTURES_PER_HOUR_MAX 720

struct agent_settings {
	char tenant[TUNNEL_NAME_SIZE];
	char instance[TUNNEL_NAME_SIZE]; /* empty when it is not set */
	/* Both as http:// or https://, with no slash at the end. Both are empty when there is no hub. */
	char api_url[SETTINGS_URL_SIZE], tunnel_url[SETTINGS_URL_SIZE];
	char directory[PATH_MAX];
	uint32_t captures_per_hour;
};

/* Sends nothing and creates nothing. Messages name the variable. */
int settings_read(struct agent_settings *settings, struct error *error);
