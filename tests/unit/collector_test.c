#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "tests/unit/scratch.h"
#include "tests/unit/unit.h"
#include "witness/agent/collector.h"
#include "witness/collector/oom.h"
#include "witness/formats/directory.h"

static struct error error;

static void write_file(const char *folder, const char *name, const char *text)
{
	char path[PATH_MAX];

	ck_assert_int_eq(directory_make(folder, S_IRWXU, &error), 0);
	snprintf(path, sizeof(path), "%s/%s", folder, name);

	auto_close int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC, S_IRWXU);

	ck_assert_int_eq(write(fd, text, strlen(text)), strlen(text));
}

START_TEST(a_silent_ptop_is_killed_at_the_deadline)
{
	auto_release(scratch_leave) struct scratch scratch = scratch_enter();
	struct collector_job job = { "./ptop", { .axes = AXIS_ALL }, .stop_fd = -1, .patience_ms = 100 };
	struct collected collected;

	write_file(".", "ptop", "#!/bin/sh\nexec /bin/sleep 600\n");
	ck_assert_int_eq(collector_run(&job, &collected, &error), -ETIMEDOUT);
	ck_assert_str_eq(error.text, "collector (ptop) did not finish in time and was killed");
	ck_assert(waitpid(-1, NULL, WNOHANG) < 0 && errno == ECHILD);
}
END_TEST

START_TEST(oom_is_read_from_the_nearest_v2_counter_with_the_tightest_limit)
{
	auto_release(scratch_leave) struct scratch scratch = scratch_enter();
	struct oom_watch watch;

	write_file("proc/self", "cgroup", "0::/pod/app/leaf\n");
	oom_watch_start(&watch, ".");
	ck_assert(!oom_watch_explain(&watch, "collector (ptop)", &error));

	write_file("sys/fs/cgroup/pod", "memory.max", "67108864\n");
	write_file("sys/fs/cgroup/pod/app", "memory.max", "max\n");
	write_file("sys/fs/cgroup/pod/app", "memory.swap.max", "0\n");
	write_file("sys/fs/cgroup/pod/app", "memory.events", "oom 4\noom_kill 2\noom_group_kill 0\n");
	oom_watch_start(&watch, ".");
	write_file("sys/fs/cgroup/pod/app", "memory.events", "oom 5\noom_kill 2\noom_group_kill 0\n");
	ck_assert(!oom_watch_explain(&watch, "collector (ptop)", &error));

	write_file("sys/fs/cgroup/pod/app", "memory.events", "oom 5\noom_kill 3\noom_group_kill 0\n");
	ck_assert(oom_watch_explain(&watch, "collector (ptop)", &error));
	assert_contains(error.text, "cgroup (memory limit 64 MiB, swap limit 0 MiB, peak use unknown)");
}
END_TEST

UNIT_TESTS("collector", a_silent_ptop_is_killed_at_the_deadline,
	   oom_is_read_from_the_nearest_v2_counter_with_the_tightest_limit)
