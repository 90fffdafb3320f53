/* Tells a kill by the kernel's OOM killer from any other SIGKILL, by the counter of our memory cgroup. */
#pragma once

#include <limits.h>

#include "common/base.h"
#include "common/error.h"

struct oom_watch {
	const struct cgroup_files *files; /* NULL when there is no counter to read */
	char path[PATH_MAX];
	size_t mount_length;
	int64_t kills;
};

/* Notes the counter as it stands. `root` goes before /proc and /sys, and is "" for this system's. */
void oom_watch_start(struct oom_watch *watch, const char *root);

/* If the counter has risen since, stores why `victim` died, with the limits, and returns true. */
bool oom_watch_explain(const struct oom_watch *watch, const char *victim, struct error *error);
