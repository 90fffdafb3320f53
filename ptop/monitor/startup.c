#include "ptop/monitor/startup.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "common/protocol.h"

static int repair_stdio(void)
{
	for (int fd = 0; fd <= STDERR_FILENO; fd++)
		if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) != fd)
			return -EBADF;
	return 0;
}

/* The terminal's signals go to the whole foreground group, and it is for witness to act on them. */
static void reset_signals(void)
{
	static const int ignored[] = { SIGINT, SIGQUIT, SIGHUP, SIGTERM, SIGTSTP, SIGTTIN, SIGTTOU, SIGPIPE };
	sigset_t none;

	for (int number = 1; number < NSIG; number++)
		signal(number, SIG_DFL);
	for (size_t i = 0; i < ARRAY_SIZE(ignored); i++)
		signal(ignored[i], SIG_IGN);
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
}

int startup_inherit_nothing(void)
{
	struct rlimit descriptors;

	if (clearenv() != 0 || repair_stdio() < 0 || close_range(PROTOCOL_FD + 1, ~0U, 0) < 0 ||
	    chdir("/") < 0)
		return -EIO;
	reset_signals();
	umask(077);
	/* There is a descriptor for each CPU and each mapped file. */
	if (getrlimit(RLIMIT_NOFILE, &descriptors) < 0)
		return -errno;
	descriptors.rlim_cur = descriptors.rlim_max;
	/* A core dump would hold the target's stack. */
	if (setrlimit(RLIMIT_NOFILE, &descriptors) < 0 || prctl(PR_SET_DUMPABLE, 0) < 0)
		return -errno;
	alarm(PROTOCOL_FINISH_SEC);
	return 0;
}

int startup_bound_socket(int socket, int seconds)
{
	struct timeval limit = { .tv_sec = seconds };

	return setsockopt(socket, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof(limit)) < 0 ? -errno : 0;
}

int startup_adopt_caller(void)
{
	struct ucred peer;
	int type;
	socklen_t type_size = sizeof(type), peer_size = sizeof(peer);

	/* Gaining file capabilities clears the death signal, so witness cannot set it for us. */
	if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 ||
	    getsockopt(PROTOCOL_FD, SOL_SOCKET, SO_TYPE, &type, &type_size) < 0 ||
	    getsockopt(PROTOCOL_FD, SOL_SOCKET, SO_PEERCRED, &peer, &peer_size) < 0)
		return -errno;
	/* Had the caller died before the death signal was set, we would have another parent by now. */
	if (type != SOCK_SEQPACKET || peer.pid != getppid())
		return -ENOTCONN;
	return startup_bound_socket(PROTOCOL_FD, PROTOCOL_WRITE_SEC);
}
