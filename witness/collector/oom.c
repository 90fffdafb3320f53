#include "witness/collector/oom.h"

#include <fcntl.h>
#include <stdio.h>

#include "common/vec.h"

#define FILE_SIZE_MAX (64 * KIB)
#define UNLIMITED (INT64_C(1) << 62) /* version 1 spells "none" as a number above this */
#define SIZE_TEXT_MAX 32

/* Version 1 is first: where both are mounted, it is the one with the memory controller. */
static const struct cgroup_files {
	const char *line_mark, *mount, *events, *limit, *swap_limit, *swap_title, *peak;
} versions[] = {
	{ ":memory:", "/sys/fs/cgroup/memory", "memory.oom_control", "memory.limit_in_bytes",
	  "memory.memsw.limit_in_bytes", "memory and swap", "memory.max_usage_in_bytes" },
	{ "0::", "/sys/fs/cgroup", "memory.events", "memory.max", "memory.swap.max", "swap", "memory.peak" },
};

/* What follows `key` in a file, or NULL. */
static const char *read_after(struct buffer *file, const char *directory, const char *name, const char *key)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/%s", directory, name);
	if (buffer_read_file(file, AT_FDCWD, path, FILE_SIZE_MAX) < 0)
		return NULL;

	const char *found = strstr((char *)file->items, key);

	return found ? found + strlen(key) : NULL;
}

/* Negative when there is no such number, as for "max". */
static int64_t read_number(const char *directory, const char *name, const char *key)
{
	auto_buffer struct buffer file = {};
	const char *text = read_after(&file, directory, name, key);

	return text && *text >= '0' && *text <= '9' ? strtoll(text, NULL, 10) : -1;
}

static int64_t read_kills(const struct oom_watch *watch)
{
	return read_number(watch->path, watch->files->events, "oom_kill ");
}

static bool climb(struct oom_watch *watch)
{
	char *slash = strrchr(watch->path + watch->mount_length, '/');

	if (slash)
		*slash = '\0';
	return slash;
}

/*
 * The nearest counter may be above our own cgroup: a leaf can lack the controller, and a container can have
 * its own cgroup mounted as the root.
 */
static bool find_counter(struct oom_watch *watch, const char *root)
{
	auto_buffer struct buffer file = {};
	const char *own = read_after(&file, root, "proc/self/cgroup", watch->files->line_mark);

	if (!own)
		return false;
	watch->mount_length = strlen(root) + strlen(watch->files->mount);
	snprintf(watch->path, sizeof(watch->path), "%s%s%.*s", root, watch->files->mount,
		 (int)strcspn(own, "\n"), own);
	do
		watch->kills = read_kills(watch);
	while (watch->kills < 0 && climb(watch));
	return watch->kills >= 0;
}

void oom_watch_start(struct oom_watch *watch, const char *root)
{
	for (size_t i = 0; i < ARRAY_SIZE(versions); i++) {
		watch->files = &versions[i];
		if (find_counter(watch, root))
			return;
	}
	watch->files = NULL;
}

static int64_t tightest_limit(const struct oom_watch *watch, const char *name)
{
	struct oom_watch level = *watch;
	int64_t tightest = UNLIMITED;

	do {
		int64_t limit = read_number(level.path, name, "");

		if (limit >= 0)
			tightest = MIN(tightest, limit);
	} while (climb(&level));
	return tightest;
}

static const char *size_text(char text[SIZE_TEXT_MAX], int64_t bytes)
{
	snprintf(text, SIZE_TEXT_MAX, "%.0f MiB", (double)bytes / MIB);
	return bytes < 0 ? "unknown" : bytes >= UNLIMITED ? "none" : text;
}

bool oom_watch_explain(const struct oom_watch *watch, const char *victim, struct error *error)
{
	const struct cgroup_files *files = watch->files;
	char limit[SIZE_TEXT_MAX], swap[SIZE_TEXT_MAX], peak[SIZE_TEXT_MAX];

	if (!files || read_kills(watch) <= watch->kills)
		return false;
	error_format(error,
		     "%s was killed by SIGKILL — OOM kill recorded in the container cgroup "
		     "(memory limit %s, %s limit %s, peak use %s); give witness more memory",
		     victim, size_text(limit, tightest_limit(watch, files->limit)), files->swap_title,
		     size_text(swap, tightest_limit(watch, files->swap_limit)),
		     size_text(peak, read_number(watch->path, files->peak, "")));
	return true;
}
