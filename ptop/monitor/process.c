#include "ptop/monitor/process.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/sysmacros.h>

#include "common/text.h"
#include "ptop/monitor/privilege.h"

#define PF_FORKNOEXEC 0x40
#define PF_KTHREAD 0x200000
#define PROC_FILE_MAX (8 * MIB)
#define DELETED_MARK " (deleted)"

DEFINE_RELEASE(DIR *, closedir)
DEFINE_RELEASE(FILE *, fclose)

static pid_t next_pid(DIR *folder)
{
	int64_t pid;

	for (const struct dirent *entry; (entry = readdir(folder));)
		if (text_to_integer(entry->d_name, 1, INT32_MAX, &pid) == 0)
			return pid;
	return 0;
}

int process_open(pid_t pid)
{
	with_capabilities(CAPS_TO_INSPECT);
	char path[32];

	snprintf(path, sizeof(path), "/proc/%d", pid);

	int fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);

	return fd >= 0 ? fd : errno == ENOENT ? -ESRCH : -errno;
}

int process_read(int process_fd, const char *name, struct buffer *out)
{
	with_capabilities(CAPS_TO_INSPECT);

	return buffer_read_file(out, process_fd, name, PROC_FILE_MAX);
}

/* The fields that follow comm, counted from 1 as in proc(5). */
static uint64_t stat_field(const char *after_comm, int number)
{
	for (int field = 3; after_comm && field < number; field++)
		after_comm = strchr(after_comm + 1, ' ');
	return after_comm ? strtoull(after_comm, NULL, 10) : 0;
}

int process_summarize(int process_fd, struct process_summary *ret)
{
	auto_buffer struct buffer stat = {};

	if (process_read(process_fd, "stat", &stat) < 0)
		return -ESRCH;

	/* A process chooses its comm, which may hold brackets and spaces. */
	char *text = (char *)stat.items, *comm = strchr(text, '('), *rest = strrchr(text, ')');

	if (!comm || !rest)
		return -ESRCH;
	*rest++ = '\0';
	*ret = (struct process_summary){
		.pid = strtol(text, NULL, 10),
		.parent = stat_field(rest, 4),
		.is_plain_fork = stat_field(rest, 9) & PF_FORKNOEXEC,
		.is_kernel_thread = stat_field(rest, 9) & PF_KTHREAD,
		.is_zombie = starts_with(rest, " Z") && stat_field(rest, 20) == 1,
		.threads = stat_field(rest, 20),
		.start_ticks = stat_field(rest, 22),
	};
	snprintf(ret->comm, sizeof(ret->comm), "%s", comm + 1);
	return 0;
}

int process_summarize_pid(pid_t pid, struct process_summary *ret)
{
	auto_close int fd = process_open(pid);

	return fd < 0 ? fd : process_summarize(fd, ret);
}

int process_reopen(const struct process_summary *summary)
{
	auto_close int fd = process_open(summary->pid);
	struct process_summary now;

	if (fd < 0 || process_summarize(fd, &now) < 0 || now.start_ticks != summary->start_ticks ||
	    now.is_plain_fork != summary->is_plain_fork)
		return -ESRCH;
	return take_fd(&fd);
}

static int compare_pids(const void *a, const void *b)
{
	return compare_numbers(((const struct process_summary *)a)->pid,
			       ((const struct process_summary *)b)->pid);
}

int process_list(struct process_table *ret)
{
	with_capabilities(CAPS_TO_INSPECT);
	auto_release(closedirp) DIR *folder = opendir("/proc");
	auto_release(process_table_free) struct process_table table = {};

	if (!folder)
		return -errno;
	for (pid_t pid; (pid = next_pid(folder));) {
		struct process_summary summary;

		if (process_summarize_pid(pid, &summary) == 0 && !summary.is_kernel_thread &&
		    vec_push(&table.all, summary) < 0)
			return -ENOMEM;
	}
	vec_sort(&table.all, compare_pids);
	*ret = table;
	table = (struct process_table){};
	return 0;
}

void process_table_free(struct process_table *table)
{
	vec_free(&table->all);
}

const struct process_summary *process_table_find(const struct process_table *table, pid_t pid)
{
	struct process_summary key = { .pid = pid };

	return table->all.count ? bsearch(&key, table->all.items, table->all.count, sizeof(key), compare_pids)
				: NULL;
}

/* Returns -ENOENT for a thread without memory, and -EACCES when a security module forbids the look. */
static int check_has_memory(int thread_fd)
{
	char first;

	return readlinkat(thread_fd, "exe", &first, 1) < 0 ? -errno : 0;
}

int process_open_live_thread(int process_fd)
{
	with_capabilities(CAPS_TO_INSPECT);
	int result = check_has_memory(process_fd);

	if (result == 0)
		return dup(process_fd);
	if (result == -EACCES)
		return result;

	int tasks_fd = openat(process_fd, "task", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	auto_release(closedirp) DIR *tasks = tasks_fd < 0 ? NULL : fdopendir(tasks_fd);

	for (pid_t tid; tasks && (tid = next_pid(tasks));) {
		/* Only /proc/TID has map_files. Finding the thread in its process afterwards rules out reuse.
		 */
		auto_close int fd = process_open(tid);
		char name[16];

		snprintf(name, sizeof(name), "%d", tid);
		if (fd >= 0 && faccessat(tasks_fd, name, F_OK, AT_EACCESS) == 0 && check_has_memory(fd) == 0)
			return take_fd(&fd);
	}
	return -ESRCH;
}

int process_credentials(int process_fd, struct credentials *ret)
{
	auto_buffer struct buffer status = {};

	if (process_read(process_fd, "status", &status) < 0)
		return -ESRCH;

	/* The kernel escapes newlines in the process's name, so these cannot be forged. */
	char *text = (char *)status.items, *end;
	char *uids = strstr(text, "\nUid:\t"), *gids = strstr(text, "\nGid:\t"),
	     *groups = strstr(text, "\nGroups:\t");

	if (!uids || !gids || !groups)
		return -EBADMSG;
	/* The effective id is the second of each line. */
	(void)strtoul(strchr(uids, '\t'), &uids, 10);
	(void)strtoul(strchr(gids, '\t'), &gids, 10);
	*ret = (struct credentials){ strtoul(uids, NULL, 10), 1, { strtoul(gids, NULL, 10) } };
	for (groups = strchr(groups, '\t'); ret->group_count < CREDENTIAL_GROUPS_MAX; groups = end) {
		gid_t group = strtoul(groups, &end, 10);

		if (end == groups)
			break;
		ret->groups[ret->group_count++] = group;
	}
	return 0;
}

pid_t process_inner_pid(int process_fd)
{
	auto_buffer struct buffer status = {};
	char *line = process_read(process_fd, "status", &status) < 0
			     ? NULL
			     : strstr((char *)status.items, "\nNStgid:\t");

	if (!line)
		return -ESRCH;
	*strchrnul(line + 1, '\n') = '\0';
	return strtol(strrchr(line, '\t'), NULL, 10);
}

int process_resident_bytes(int thread_fd, uint64_t *ret)
{
	auto_buffer struct buffer statm = {};
	const char *second =
		process_read(thread_fd, "statm", &statm) < 0 ? NULL : strchr((char *)statm.items, ' ');

	if (!second)
		return -ESRCH;
	*ret = strtoull(second, NULL, 10) * getpagesize();
	return 0;
}

int process_descriptor_count(int thread_fd)
{
	with_capabilities(CAPS_TO_INSPECT);
	int folder_fd = openat(thread_fd, "fd", O_RDONLY | O_DIRECTORY | O_CLOEXEC), count = 0;
	auto_release(closedirp) DIR *folder = folder_fd < 0 ? NULL : fdopendir(folder_fd);

	for (const struct dirent *entry; folder && (entry = readdir(folder));)
		count += entry->d_name[0] != '.';
	return folder ? count : -ESRCH;
}

int process_open_memory(int thread_fd)
{
	with_capabilities(CAPS_TO_INSPECT);
	int fd = openat(thread_fd, "mem", O_RDONLY | O_CLOEXEC);

	return fd >= 0 ? fd : errno == ENOENT ? -ESRCH : -errno;
}

void process_strip_deleted(char *path)
{
	if (ends_with(path, DELETED_MARK))
		path[strlen(path) - strlen(DELETED_MARK)] = '\0';
}

int process_executable(int thread_fd, char path[PATH_MAX], struct stat *ret)
{
	with_capabilities(CAPS_TO_INSPECT);
	ssize_t length = readlinkat(thread_fd, "exe", path, PATH_MAX - 1);

	if (length < 0 || fstatat(thread_fd, "exe", ret, 0) < 0)
		return -errno;
	path[length] = '\0';
	process_strip_deleted(path);
	return 0;
}

/* START-END rwxp OFFSET MAJOR:MINOR INODE PATH */
static bool parse_code_mapping(char *line, struct process_mapping *ret)
{
	ret->start = strtoull(line, &line, 16);
	ret->end = strtoull(line + 1, &line, 16);
	if (strnlen(line, 5) < 5 || line[3] != 'x')
		return false;
	ret->file_offset = strtoull(line + 5, &line, 16);

	unsigned int major_number = strtoul(line, &line, 16), minor_number = strtoul(line + 1, &line, 16);

	ret->device = makedev(major_number, minor_number);
	ret->inode = strtoull(line, &line, 10);
	line[strcspn(line, "\n")] = '\0';
	ret->path = line + strspn(line, " ");
	ret->seen_unix_ns = clock_ns(CLOCK_REALTIME);
	return true;
}

static FILE *open_maps(int thread_fd)
{
	with_capabilities(CAPS_TO_INSPECT);
	int fd = openat(thread_fd, "maps", O_RDONLY | O_CLOEXEC);

	return fd < 0 ? NULL : fdopen(fd, "r");
}

int process_each_code_mapping(int thread_fd,
			      int (*visit)(void *context, const struct process_mapping *mapping),
			      void *context)
{
	auto_release(fclosep) FILE *maps = open_maps(thread_fd);
	auto_free char *line = NULL;
	struct process_mapping mapping;
	size_t size = 0;
	int result = 0;

	while (maps && result == 0 && getline(&line, &size, maps) > 0)
		if (parse_code_mapping(line, &mapping))
			result = visit(context, &mapping);
	return result;
}
