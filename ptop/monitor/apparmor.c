#include "ptop/monitor/apparmor.h"

#include <stdio.h>

#include "ptop/monitor/process.h"

#define LABEL_MAX 128
#define OWN_PROFILE "witness//ptop"

/* The file holds "unconfined", or a profile's name and its mode. Returns whether it is enforced. */
static bool read_label(pid_t pid, char label[LABEL_MAX])
{
	auto_close int process_fd = process_open(pid);
	auto_buffer struct buffer file = {};
	const char *text =
		process_read(process_fd, "attr/apparmor/current", &file) < 0 ? "unknown" : (char *)file.items;

	snprintf(label, LABEL_MAX, "%.*s", (int)strcspn(text, " \n"), text);
	return strstr(text, " (enforce)");
}

bool apparmor_confines_ptop(void)
{
	char label[LABEL_MAX];

	return read_label(getpid(), label);
}

int apparmor_explain_denial(pid_t pid, struct error *error)
{
	char ours[LABEL_MAX], theirs[LABEL_MAX];

	if (!read_label(getpid(), ours))
		return error_set(
			error, -EPERM,
			"process %d cannot be read: a security module denies ptop ptrace access to it", pid);
	read_label(pid, theirs);
	return error_set(
		error, -EPERM, "AppArmor keeps ptop (profile %s) from reading process %d (profile %s): %s",
		ours, pid, theirs,
		equals(ours, OWN_PROFILE)
			? "add 'ptrace (readby, tracedby) peer=" OWN_PROFILE ",' to that process's profile"
			: "load apparmor/witness on the host, and run the agent under the profile witness");
}

/* In a pod's own PID namespace the first process is no target, and a runtime's default profile will do. */
int apparmor_check_host(struct error *error)
{
	auto_close int process_fd = process_open(1), thread_fd = process_open_live_thread(process_fd);
	struct stat namespace;

	if (thread_fd != -EACCES || stat("/proc/self/ns/pid", &namespace) < 0 ||
	    namespace.st_ino != INITIAL_PID_NAMESPACE_INODE)
		return 0;
	return apparmor_explain_denial(1, error);
}
