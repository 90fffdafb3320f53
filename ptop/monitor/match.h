/* Whether a process is the one that an allowlist entry describes. */
#pragma once

#include "common/allowlist.h"
#include "ptop/monitor/process.h"

struct candidate {
	struct process_summary summary;
	int process_fd, thread_fd;
	char executable[PATH_MAX];
	struct stat executable_stat;
	struct buffer arguments; /* each ends in a NUL */
};

#define CANDIDATE_UNOPENED ((struct candidate){ .process_fd = -1, .thread_fd = -1 })

/* Returns -ESRCH when it has gone, and -EACCES when a security module hides it. Close it in any case. */
int candidate_open(struct candidate *candidate, const struct process_summary *summary);
void candidate_close(struct candidate *candidate);

bool candidate_has_uid(const struct candidate *candidate, uid_t uid);

/* Which of its names matched, "exe", "argv0" or "comm", or NULL when none did or a pin does not hold. */
const char *candidate_match(const struct candidate *candidate, const struct allowlist_entry *entry);

/* Finds its pod's folder of logs, NAMESPACE_POD_UID, in that namespace or for NULL in any. */
bool candidate_find_pod(const struct candidate *candidate, const char *namespace, char folder[NAME_MAX + 1]);

/* Fails when no namespace pin can hold, because the kubelet's folder of pods cannot be believed. */
int match_check_pod_logs(struct error *error);
