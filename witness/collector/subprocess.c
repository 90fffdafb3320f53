#include "witness/collector/subprocess.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <linux/oom.h>
#include <signal.h>
#include <stdio.h>
#include <sys/pidfd.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

/* Some container runtimes make them ambient, which would also hide a ptop that lacks its own. */
static int drop_capabilities(void)
{
	struct __user_cap_header_struct header = { _LINUX_CAPABILITY_VERSION_3, 0 };
	struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {};

	return syscall(SYS_capset, &header, none) < 0 ? -errno : 0;
}

int subprocess_prepare_parent(void)
{
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) < 0)
			return -errno;
	signal(SIGCHLD, SIG_DFL);
	return getuid() == 0 ? 0 : drop_capabilities();
}

/* While a process is not dumpable, this file of its own is root's. */
void subprocess_volunteer_for_oom(void)
{
	bool was_dumpable = prctl(PR_GET_DUMPABLE) == 1;

	prctl(PR_SET_DUMPABLE, 1);

	auto_close int fd = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);

	dprintf(fd, "%d", OOM_SCORE_ADJ_MAX);
	prctl(PR_SET_DUMPABLE, was_dumpable);
}

int subprocess_adopt(struct subprocess *child, pid_t pid)
{
	int pidfd = pidfd_open(pid, 0);

	if (pidfd < 0) {
		int result = -errno;

		kill(pid, SIGKILL);
		waitpid(pid, NULL, 0);
		return result;
	}
	*child = (struct subprocess){ .pid = pid, .pidfd = pidfd };
	return 0;
}

void subprocess_signal(const struct subprocess *child, int signal)
{
	pidfd_send_signal(child->pidfd, signal, NULL, 0);
}

bool subprocess_has_ended(const struct subprocess *child)
{
	return child->pidfd < 0 || poll_until(&(struct pollfd){ child->pidfd, POLLIN }, 1, 0) == 0;
}

void subprocess_reap(struct subprocess *child)
{
	if (child->pidfd < 0)
		return;
	subprocess_signal(child, SIGKILL);
	TEMP_FAILURE_RETRY(waitpid(child->pid, &child->status, 0));
	close_fd(&child->pidfd);
}

const char *subprocess_fate(const struct subprocess *child)
{
	static _Thread_local char text[48];

	if (WIFEXITED(child->status))
		snprintf(text, sizeof(text), "exited with status %d", WEXITSTATUS(child->status));
	else if (sigabbrev_np(WTERMSIG(child->status)))
		snprintf(text, sizeof(text), "was killed by SIG%s", sigabbrev_np(WTERMSIG(child->status)));
	else
		snprintf(text, sizeof(text), "was killed by signal %d", WTERMSIG(child->status));
	return text;
}
