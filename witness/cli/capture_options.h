/* The arguments of `witness capture`. */
#pragma once

#include "witness/agent/collector.h"

struct capture_options {
	struct collector_job job; /* its request, labels and command */
	const char *out_dir, *state_dir, *push_url;
	bool json, fail_on_regression;
};

/* Returns 0, or STATUS_USAGE after saying what is wrong. */
int capture_options_parse(int argc, char **argv, struct capture_options *ret);
