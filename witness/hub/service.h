/* The hub's life, from taking its data folder to a clean stop. */
#pragma once

#include "witness/hub/listener.h"

struct service_settings {
	const char *data_dir;
	struct listen_address address;
	const char *certificate_path, *key_path; /* both or neither */
	bool allows_plain_http;			 /* beyond loopback */
	const char *const *host_names;
};

/* Returns 0 after SIGTERM or SIGINT. */
int service_run(const struct service_settings *settings, struct error *error);
