/* Reading another process through /proc. A descriptor for its folder never comes to mean another process. */
#pragma once

#include <limits.h>
#include <sys/stat.h>

#include "common/vec.h"

#define COMM_SIZE 16
#define INITIAL_PID_NAMESPACE_INODE 0xeffffffcU
#define CREDENTIAL_GROUPS_MAX 64

struct process_summary {
	pid_t pid, parent;
	uint64_t start_ticks;
	uint32_t threads;
	bool is_plain_fork; /* it has not run exec since it was forked */
	bool is_kernel_thread, is_zombie;
	char comm[COMM_SIZE];
};

struct process_table {
	vec_of(struct process_summary) all; /* by pid */
};

/* Further groups are left out, which can only refuse more. */
struct credentials {
	uid_t uid;
	uint32_t group_count;
	gid_t groups[CREDENTIAL_GROUPS_MAX];
};

struct process_mapping {
	uint64_t start, end, file_offset, device, inode;
	const char *path; /* may end in " (deleted)" */
	uint64_t seen_unix_ns;
};

int process_list(struct process_table *ret);
void process_table_free(struct process_table *table);
const struct process_summary *process_table_find(const struct process_table *table, pid_t pid);

/* A descriptor for /proc/PID, or -ESRCH. */
int process_open(pid_t pid);

/* The same, if it is still the process that was summarized. */
int process_reopen(const struct process_summary *summary);

/* The folder of a thread that has the process's memory: the main thread may have exited. Or -ESRCH. */
int process_open_live_thread(int process_fd);

int process_summarize(int process_fd, struct process_summary *ret);
int process_summarize_pid(pid_t pid, struct process_summary *ret);
int process_credentials(int process_fd, struct credentials *ret);
/* Its PID as it knows it, in its own namespace, or -ESRCH. */
pid_t process_inner_pid(int process_fd);

/* Appends one of its files, such as "cgroup". */
int process_read(int process_fd, const char *name, struct buffer *out);

/* These need a live thread's folder. */
int process_resident_bytes(int thread_fd, uint64_t *ret);
int process_descriptor_count(int thread_fd);
int process_executable(int thread_fd, char path[PATH_MAX], struct stat *ret);
/* Read-only, and bound to the address space that the process has now. */
int process_open_memory(int thread_fd);
/* Calls back for each executable mapping, until that returns other than 0, which is then the result. */
int process_each_code_mapping(int thread_fd,
			      int (*visit)(void *context, const struct process_mapping *mapping),
			      void *context);

/* Cuts the mark that the kernel adds to the path of a deleted file. */
void process_strip_deleted(char *path);
