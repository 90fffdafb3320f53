/* The agent's captures, one at a time, each ending in a result for the courier. Any thread may call it. */
#pragma once

#include "common/protocol.h"
#include "witness/agent/courier.h"
#include "witness/continuous/continuous.h"

struct runner;

/* With no courier, captures on deploy go to the history in `directory`. All three must outlive the runner. */
int runner_start(const char *ptop_path, const char *directory, struct courier *courier, struct runner **ret,
		 struct error *error);

/* Fails the capture that is running, and begins no other. Accepts NULL, as runner_free() does. */
void runner_stop(struct runner *runner);
void runner_free(struct runner *runner);

/*
 * What to ask of ptop: the workload by name, or else the process `pid`. Returns -EACCES when the target list,
 * as it is on disk, lacks it. The message is fit for the hub.
 */
int runner_describe(const struct tunnel_order *order, uint32_t pid, struct capture_request *ret,
		    struct error *error);

bool runner_is_busy(struct runner *runner);

/* Returns at once, with -EBUSY if it does not take the order. */
int runner_begin(struct runner *runner, const struct tunnel_order *order);

/* The requests that are being captured, or whose results wait in the spool. */
void runner_list_holding(struct runner *runner, struct tunnel_holding *holding);
bool runner_holds(struct runner *runner, const char *id);

/* The on_deploy of struct continuous_host, with the runner as its context. */
int runner_capture_deploy(void *context, const struct deploy *deploy, int stop_fd, struct error *error);
