#include "ptop/monitor/target.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/pidfd.h>

#include "common/policy.h"
#include "ptop/monitor/apparmor.h"
#include "ptop/monitor/privilege.h"

struct match {
	const struct allowlist_entry *entry;
	const char *by;
};

static bool is_same_file(const struct stat *a, const struct stat *b)
{
	return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

/* Their stacks hold the key and other targets' memory. */
static bool is_off_limits(const struct candidate *candidate)
{
	const char *name = basename(candidate->executable);
	struct stat own;

	return !caller_is_root() &&
	       (equals(name, "witness") || equals(name, "ptop") || candidate->summary.pid == getppid() ||
		(stat("/proc/self/exe", &own) == 0 && is_same_file(&own, &candidate->executable_stat)));
}

/* A NULL `workload` takes an entry of any name. */
static struct match find_entry(const struct candidate *candidate, const struct allowlist *list,
			       const char *workload)
{
	vec_for_each(entry, &list->entries) {
		const char *by = !workload || equals(entry->workload, workload)
					 ? candidate_match(candidate, entry)
					 : NULL;

		if (by && !is_off_limits(candidate))
			return (struct match){ entry, by };
	}
	return (struct match){};
}

static void describe(struct target *target, const char *workload, const char *by, const struct match *match)
{
	struct target_report *report = &target->report;
	/* An interpreter that was matched by its script or its arguments may exec itself for any other job.
	 */
	bool listed_by_program = !match || (equals(match->by, "exe") && !match->entry->cmdline);

	if (match)
		target->labels = match->entry->labels;
	target->exec_policy = listed_by_program ? EXEC_STAYS_IN_SAME_PROGRAM : EXEC_LEAVES;
	snprintf(report->workload, sizeof(report->workload), "%s", workload);
	snprintf(report->executable, sizeof(report->executable), "%s", basename(target->first.executable));
	snprintf(report->matched_by, sizeof(report->matched_by), "%s", by);
}

static int open_first(struct target *target, pid_t pid, struct error *error)
{
	/* /proc has a folder for each thread too, but only a process has a pidfd. */
	auto_close int fd = process_open(pid), pidfd = pidfd_open(pid, 0);
	struct process_summary summary;

	if (fd < 0 || process_summarize(fd, &summary) < 0)
		return error_set(error, -ESRCH, "no process has PID %d", pid);
	if (pidfd < 0 || summary.is_kernel_thread)
		return error_set(error, -ESRCH, "PID %d is a thread, not a process", pid);

	int result = candidate_open(&target->first, &summary);

	if (result == -EACCES)
		return apparmor_explain_denial(pid, error);
	if (result < 0)
		return error_set(error, -ESRCH, "process %d has exited", pid);
	target->report.pid = pid;
	target->report.start_ticks = summary.start_ticks;
	return 0;
}

static int resolve_pid(struct target *target, const struct capture_request *request, struct error *error)
{
	auto_release(allowlist_freep) struct allowlist *list = NULL;

	if (!caller_is_root() && policy_load(request->allowlist_path, &list, error) < 0)
		return -EPERM;
	if (open_first(target, request->pid, error) < 0)
		return -ESRCH;
	if (!list) {
		describe(target, basename(target->first.executable), "pid", NULL);
		return 0;
	}
	if (is_off_limits(&target->first))
		return error_set(error, -EPERM, "process %u is part of Witness, which only root may capture",
				 request->pid);

	struct match match = find_entry(&target->first, list, NULL);

	if (!match.entry)
		return error_set(error, -EACCES, "process %u matches no entry in the allowlist %s",
				 request->pid, request->allowlist_path);
	describe(target, match.entry->workload, match.by, &match);
	return 0;
}

/* With no capability raised, the kernel shows this link only for a process with the caller's credentials. */
static bool is_callers_own(int thread_fd)
{
	char first_byte;

	return caller_is_root() || readlinkat(thread_fd, "exe", &first_byte, 1) >= 0;
}

static int refuse_command(pid_t pid, struct error *error)
{
	return error_set(error, -EPERM,
			 "process %d is not a command that the caller started with its own credentials", pid);
}

static int resolve_command(struct target *target, const struct capture_request *request, struct error *error)
{
	if (open_first(target, request->pid, error) < 0)
		return -ESRCH;
	if (target->first.summary.parent != getppid() || target->first.summary.pid == getpid() ||
	    !is_callers_own(target->first.thread_fd))
		return refuse_command(request->pid, error);
	target->exec_policy = EXEC_STAYS;
	strcpy(target->report.matched_by, "command");
	return 0;
}

static bool has_matching_ancestor(const struct target *target, const struct process_table *table,
				  const struct process_summary *process)
{
	/* Reused PIDs can make a loop of parents. */
	for (size_t steps = 0; process && steps < table->all.count; steps++) {
		vec_for_each(match, &target->processes)
			if (match->pid == process->parent)
				return true;
		process = process_table_find(table, process->parent);
	}
	return false;
}

static bool is_us(const struct process_summary *process)
{
	return process->pid == getpid() || process->pid == getppid() || process->parent == getpid();
}

static int find_matches(struct target *target, const struct process_table *table,
			const struct allowlist *list, const char *workload)
{
	with_capabilities(CAPS_TO_INSPECT);

	vec_for_each(process, &table->all) {
		auto_release(candidate_close) struct candidate candidate = CANDIDATE_UNOPENED;

		if (!is_us(process) && candidate_open(&candidate, process) == 0 &&
		    find_entry(&candidate, list, workload).entry &&
		    vec_push(&target->processes, *process) < 0)
			return -ENOMEM;
	}
	return 0;
}

/* Only comm can be read of a process that a security module hides. */
static bool is_hidden_namesake(const struct process_summary *process, const char *workload)
{
	auto_release(candidate_close) struct candidate candidate = CANDIDATE_UNOPENED;

	return strncmp(process->comm, workload, COMM_SIZE - 1) == 0 &&
	       candidate_open(&candidate, process) == -EACCES;
}

static int explain_absence(const struct process_table *table, const struct allowlist *list,
			   const char *workload, struct error *error)
{
	vec_for_each(process, &table->all)
		if (is_hidden_namesake(process, workload))
			return apparmor_explain_denial(process->pid, error);
	vec_for_each(entry, &list->entries)
		if (entry->namespace && equals(entry->workload, workload) && match_check_pod_logs(error) < 0)
			return -EPERM;
	return error_set(error, -ESRCH, "no running process matches workload '%s'", workload);
}

static int choose_among(struct target *target, const struct allowlist *list, const char *workload,
			struct error *error)
{
	auto_release(process_table_free) struct process_table table = {};
	const struct process_summary *first = NULL;
	int result = process_list(&table);

	if (result < 0 || (result = find_matches(target, &table, list, workload)) < 0)
		return error_set(error, result, "cannot list processes: %s", strerror(-result));
	vec_for_each(process, &target->processes) {
		if (has_matching_ancestor(target, &table, process))
			continue;
		if (first)
			return error_set(
				error, -ENOTUNIQ,
				"unrelated processes match workload '%s' (PIDs %d and %d): use --pid, or pin exe, uid, cgroup or cmdline in its allowlist entry",
				workload, first->pid, process->pid);
		first = process;
	}

	struct match match = {};

	if (first && open_first(target, first->pid, error) == 0)
		match = find_entry(&target->first, list, workload);
	if (!match.entry)
		return explain_absence(&table, list, workload, error);
	describe(target, workload, match.by, &match);
	return 0;
}

static int resolve_workload(struct target *target, const struct capture_request *request, struct error *error)
{
	auto_release(allowlist_freep) struct allowlist *list = NULL;
	const char *path = request->allowlist_path;

	if ((path[0] || !caller_is_root()) && policy_load(path, &list, error) < 0)
		return -EPERM;
	if (list && allowlist_require(list, request->workload, path, error) == 0)
		return choose_among(target, list, request->workload, error);
	if (!caller_is_root())
		return -EACCES;

	struct allowlist_entry by_name = { .workload = (char *)request->workload };

	return choose_among(target, &(struct allowlist){ { &by_name, 1, 1 } }, request->workload, error);
}

int target_resolve(struct target *target, const struct capture_request *request, struct error *error)
{
	static int (*const resolvers[TARGET_KIND_COUNT])(struct target *, const struct capture_request *,
							 struct error *) = {
		[TARGET_WORKLOAD] = resolve_workload,
		[TARGET_PID] = resolve_pid,
		[TARGET_COMMAND] = resolve_command,
	};
	int result = resolvers[request->target_kind](target, request, error);

	target->kind = request->target_kind;
	if (result < 0)
		return result;
	if (target->processes.count == 0 && vec_push(&target->processes, target->first.summary) < 0)
		return error_set(error, -ENOMEM, "out of memory");
	/* The caller chooses every file that its own process maps or names, so the kernel must judge each. */
	if (!caller_is_root() && candidate_has_uid(&target->first, getuid()) &&
	    privilege_drop(CAP_BIT(CAP_DAC_READ_SEARCH)) < 0)
		return error_set(error, -errno, "ptop cannot give up CAP_DAC_READ_SEARCH: %m");
	return 0;
}

const struct allowlist_entry *target_consider(struct target *target, const struct process_summary *process,
					      const struct allowlist *list)
{
	struct match match = {};

	if (!is_us(process) && candidate_open(&target->first, process) == 0)
		match = find_entry(&target->first, list, NULL);
	if (!match.entry || vec_push(&target->processes, *process) < 0)
		return NULL;
	target->kind = TARGET_WORKLOAD;
	target->report.pid = process->pid;
	target->report.start_ticks = process->start_ticks;
	describe(target, match.entry->workload, match.by, &match);
	return match.entry;
}

void target_free(struct target *target)
{
	candidate_close(&target->first);
	vec_free(&target->processes);
}

int target_recheck(const struct target *target, struct error *error)
{
	auto_close int thread_fd = process_open_live_thread(target->first.process_fd);
	char path[PATH_MAX];
	struct stat now;

	if (thread_fd < 0 || process_executable(thread_fd, path, &now) < 0)
		return error_set(error, -ESRCH, "the target exited before the capture began");
	if (!is_same_file(&now, &target->first.executable_stat))
		return error_set(error, -ESRCH,
				 "the target ran another program (exec) before the capture began");
	/* It may have run the same file again, this time gaining privileges, before the probes knew of it. */
	if (target->kind == TARGET_COMMAND && !is_callers_own(thread_fd))
		return refuse_command(target->first.summary.pid, error);
	return 0;
}
