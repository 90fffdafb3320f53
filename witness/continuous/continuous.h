/* Continuous mode: profiles that never stop, and captures on deploy. It runs on threads of its own. */
#pragma once

#include "common/base.h"
#include "common/error.h"

struct continuous;

/* A release that has begun to run on this host. */
struct deploy {
	const char *workload, *version, *env; /* clean text; `env` may be "" */
	uint32_t pid; /* a replica that runs it; by name, several replicas would be refused as twins */
	uint32_t duration_sec, warmup_sec;
};

/* The strings must outlive continuous mode. */
struct continuous_host {
	const char *ptop_path, *allowlist_path;
	const char *settings_path; /* RUNNER_CONFIG_FILE, or NULL */
	const char *directory;	   /* RUNNER_IDENTITY_DIR, which exists and is locked */
	const char *instance;	   /* RUNNER_INSTANCE_ID, or NULL for the host's name */
	/*
	 * Captures a deploy, and returns 0 only once the capture is safe in the history or the spool. After a
	 * failure, such as being busy, it is called again later. It has a thread to itself and may block, but
	 * must return soon once `stop_fd` is readable.
	 */
	int (*on_deploy)(void *context, const struct deploy *deploy, int stop_fd, struct error *error);
	void *context;
};

/* Reads the allowlist and the settings, and starts what they ask for. Block signals before calling it. */
int continuous_start(const struct continuous_host *host, struct continuous **ret, struct error *error);

/* False when no entry opts in and nothing is scraped. */
bool continuous_has_work(const struct continuous *continuous);

/* Reads both files again. If either is refused, all goes on as before. */
int continuous_reload(struct continuous *continuous, struct error *error);

/* Hands the windows that are open to the exporters, and ends every thread. Accepts NULL. */
void continuous_stop(struct continuous *continuous);
DEFINE_RELEASE(struct continuous *, continuous_stop)
