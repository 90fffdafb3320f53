#include "ptop/monitor/code_files.h"

#include <fnmatch.h>
#include <stdio.h>

#include "ptop/channel.h"
#include "ptop/monitor/view.h"

struct search {
	struct view view;
	char jitdump_name[32];
	uint64_t started_unix_ns;
};

bool code_file_is_jitdump(const char *path)
{
	return fnmatch("jit-*.dump", basename(path), 0) == 0;
}

static int open_fresh(const struct search *search, const char *path)
{
	struct stat st;
	auto_close int fd = view_open_owned(&search->view, path, &st);

	if (fd < 0)
		return fd;
	if (st.st_mtim.tv_sec * NS_PER_SEC + st.st_mtim.tv_nsec + FILE_TIME_LAG_NS < search->started_unix_ns)
		return -ESTALE;
	return (uint64_t)st.st_size > CODE_FILE_BYTES_MAX ? -EFBIG : take_fd(&fd);
}

/* A runtime maps its jitdump so that it can be found. A fork has its parent's too, under the parent's PID. */
static int open_if_jitdump(void *context, const struct process_mapping *mapping)
{
	const struct search *search = context;

	return equals(basename(mapping->path), search->jitdump_name)
		       ? open_fresh(search, view_inner_path(&search->view, mapping->path))
		       : 0;
}

static uint64_t unix_ns_of(clockid_t clock, uint64_t time_ns)
{
	uint64_t now_ns = clock_ns(CLOCK_REALTIME);

	return now_ns - (clock_ns(clock) - time_ns);
}

int code_file_open(int thread_fd, bool may_have_jitdump, uint64_t exec_ns)
{
	auto_release(view_close) struct view view = { .root_fd = -1 };
	struct process_summary summary;
	pid_t pid = process_inner_pid(thread_fd);
	char perf_map[32];

	if (pid < 0 || view_open(thread_fd, &view) < 0 || process_summarize(thread_fd, &summary) < 0)
		return -ESRCH;

	uint64_t started_ns = summary.start_ticks * (NS_PER_SEC / sysconf(_SC_CLK_TCK));
	struct search search = { view, .started_unix_ns = exec_ns ? unix_ns_of(CLOCK_MONOTONIC, exec_ns)
								  : unix_ns_of(CLOCK_BOOTTIME, started_ns) };

	snprintf(search.jitdump_name, sizeof(search.jitdump_name), "jit-%d.dump", pid);
	snprintf(perf_map, sizeof(perf_map), "/tmp/perf-%d.map", pid);

	/* Descriptor 0 is taken, so that stands for none. */
	int dump = may_have_jitdump ? process_each_code_mapping(thread_fd, open_if_jitdump, &search) : 0;
	int fd = dump > 0 ? dump : open_fresh(&search, perf_map);

	return fd == -ENOENT || fd == -ENOTDIR ? dump ?: -ENOENT : fd;
}
