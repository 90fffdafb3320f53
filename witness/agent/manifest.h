/* capture.json for a capture made here. It is a closed list: never arguments, paths or the environment. */
#pragma once

#include "witness/agent/collector.h"

/* `exit_status` is negative for all but a command; `last_note` may be empty. NULL without memory. */
json_t *manifest_new(const struct collector_job *job, const struct transcript *transcript, int exit_status,
		     const char *last_note);
