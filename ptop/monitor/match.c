#include "ptop/monitor/match.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/xattr.h>

#include "common/policy.h"
#include "ptop/monitor/privilege.h"

#define POD_LOGS "/var/log/pods"
/* A script's name is the first argument, or the second when its #! line has an option. */
#define NAME_ARGUMENTS 3

DEFINE_RELEASE(DIR *, closedir)

int candidate_open(struct candidate *candidate, const struct process_summary *summary)
{
	candidate->summary = *summary;
	candidate->process_fd = process_reopen(summary);
	if (candidate->process_fd < 0)
		return -ESRCH;
	candidate->thread_fd = process_open_live_thread(candidate->process_fd);
	if (candidate->thread_fd < 0)
		return candidate->thread_fd;
	if (process_executable(candidate->thread_fd, candidate->executable, &candidate->executable_stat) <
		    0 ||
	    process_read(candidate->thread_fd, "cmdline", &candidate->arguments) < 0)
		return -ESRCH;
	return 0;
}

void candidate_close(struct candidate *candidate)
{
	close_fd(&candidate->process_fd);
	close_fd(&candidate->thread_fd);
	vec_free(&candidate->arguments);
}

/* The kernel cuts comm to 15 bytes. Where the whole name can be found, only that one counts. */
static const char *whole_comm(const struct candidate *candidate)
{
	const char *comm = candidate->summary.comm, *argument = (const char *)candidate->arguments.items;
	const char *end = argument + candidate->arguments.count;

	if (strlen(comm) < COMM_SIZE - 1)
		return comm;
	for (int i = 0; i < NAME_ARGUMENTS && argument < end; i++, argument += strlen(argument) + 1)
		if (starts_with(basename(argument), comm))
			return basename(argument);
	return starts_with(basename(candidate->executable), comm) ? basename(candidate->executable) : comm;
}

static const char *match_declared_name(const struct candidate *candidate, const char *name)
{
	if (equals(basename((const char *)candidate->arguments.items), name))
		return "argv0";
	return equals(whole_comm(candidate), name) ? "comm" : NULL;
}

/* Whether those who may run its program are meant to be kept from looking inside. */
static bool runs_guarded_program(const struct candidate *candidate)
{
	with_capabilities(CAPS_TO_INSPECT);
	mode_t mode = candidate->executable_stat.st_mode;
	char path[48];

	snprintf(path, sizeof(path), "/proc/self/fd/%d/exe", candidate->thread_fd);
	return (mode & (S_ISUID | S_ISGID)) || ((mode & S_IXGRP) && !(mode & S_IRGRP)) ||
	       ((mode & S_IXOTH) && !(mode & S_IROTH)) || getxattr(path, "security.capability", NULL, 0) >= 0;
}

static const char *match_name(const struct candidate *candidate, const struct allowlist_entry *entry)
{
	if (equals(basename(candidate->executable), entry->workload))
		return "exe";

	const char *by = match_declared_name(candidate, entry->workload);
	bool has_firm_pin = entry->exe || entry->cgroup || entry->namespace;

	/* Anyone can start sudo under a listed name. */
	return by && (caller_is_root() || has_firm_pin || !runs_guarded_program(candidate)) ? by : NULL;
}

static void replace_bytes(char *text, size_t length, char from, char to)
{
	for (size_t i = 0; i < length; i++)
		if (text[i] == from)
			text[i] = to;
}

static bool has_arguments(const struct candidate *candidate, const char *wanted)
{
	auto_buffer struct buffer joined = {};

	if (buffer_append(&joined, candidate->arguments.items, candidate->arguments.count + 1) < 0)
		return false;
	replace_bytes((char *)joined.items, joined.count - 1, '\0', ' ');
	return strstr((char *)joined.items, wanted);
}

bool candidate_has_uid(const struct candidate *candidate, uid_t uid)
{
	struct credentials credentials;

	return process_credentials(candidate->thread_fd, &credentials) == 0 && credentials.uid == uid;
}

/* Each line is HIERARCHY:CONTROLLERS:PATH. */
static bool is_in_cgroup(const struct candidate *candidate, const char *cgroup)
{
	auto_buffer struct buffer lines = {};
	size_t length = strlen(cgroup) - ends_with(cgroup, "/");

	if (process_read(candidate->thread_fd, "cgroup", &lines) < 0)
		return false;
	for (char *rest = (char *)lines.items, *line; (line = strsep(&rest, "\n"));) {
		const char *path = strchr(line, '/');

		if (path && strncmp(path, cgroup, length) == 0 && (path[length] == '/' || !path[length]))
			return true;
	}
	return false;
}

static DIR *open_pod_logs(void)
{
	with_capabilities(CAP_BIT(CAP_DAC_READ_SEARCH));
	auto_release(closedirp) DIR *pods = opendir(POD_LOGS);
	struct stat st;

	if (!pods || fstat(dirfd(pods), &st) < 0 || st.st_uid != 0 || (st.st_mode & (S_IWGRP | S_IWOTH)))
		return NULL;
	return take_pointer(pods);
}

int match_check_pod_logs(struct error *error)
{
	auto_release(closedirp) DIR *pods = open_pod_logs();

	if (pods)
		return 0;
	return error_set(error, -ENOENT,
			 "a pod's namespace cannot be verified, because " POD_LOGS
			 " is missing or is not root's alone: mount the node's folder there, read-only");
}

/* The kubelet names a log folder NAMESPACE_POD_UID, and a cgroup podUID, with _ for - under systemd. */
bool candidate_find_pod(const struct candidate *candidate, const char *namespace, char folder[NAME_MAX + 1])
{
	auto_release(closedirp) DIR *pods = open_pod_logs();
	auto_buffer struct buffer cgroups = {};

	if (!pods || process_read(candidate->thread_fd, "cgroup", &cgroups) < 0)
		return false;
	replace_bytes((char *)cgroups.items, cgroups.count, '_', '-');
	for (const struct dirent *entry; (entry = readdir(pods));) {
		const char *name = entry->d_name, *uid = strrchr(name, '_');
		char marker[NAME_MAX + sizeof("pod")];

		if (!uid || (namespace && (!starts_with(name, namespace) || name[strlen(namespace)] != '_')))
			continue;

		int length = snprintf(marker, sizeof(marker), "pod%s", uid + 1);

		for (const char *at = (char *)cgroups.items; (at = strstr(at, marker)); at += length)
			if (strchr("/.\n", at[length]))
				return memccpy(folder, name, '\0', NAME_MAX + 1);
	}
	return false;
}

const char *candidate_match(const struct candidate *candidate, const struct allowlist_entry *entry)
{
	const char *matched_by = match_name(candidate, entry);
	char pod[NAME_MAX + 1];

	if (!matched_by || (entry->exe && !equals(entry->exe, candidate->executable)) ||
	    (entry->has_uid && !candidate_has_uid(candidate, entry->uid)) ||
	    (entry->cmdline && !has_arguments(candidate, entry->cmdline)) ||
	    (entry->cgroup && !is_in_cgroup(candidate, entry->cgroup)) ||
	    (entry->namespace && !candidate_find_pod(candidate, entry->namespace, pod)))
		return NULL;
	return matched_by;
}
