#include "witness/collector/ptop.h"

#include <fcntl.h>
#include <libgen.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#define OUTPUT_SIZE_MAX MIB
#define EXIT_GRACE_NS (PROTOCOL_WRITE_SEC * NS_PER_SEC)

int ptop_locate(char path[PATH_MAX], struct error *error)
{
	static const char *const places[] = { "ptop", "../libexec/witness/ptop" };
	char self[PATH_MAX] = "";

	if (readlink("/proc/self/exe", self, sizeof(self) - 1) < 0)
		return error_set(error, -errno, "cannot find ptop: /proc/self/exe: %m");

	const char *directory = dirname(self);

	for (size_t i = 0; i < ARRAY_SIZE(places); i++) {
		snprintf(path, PATH_MAX, "%s/%s", directory, places[i]);
		if (access(path, F_OK) == 0 || errno != ENOENT)
			return 0;
	}
	return error_set(error, -ENOENT,
			 "cannot find ptop in %s or in %s/../libexec/witness: nothing can be captured; "
			 "install it with 'make install'",
			 directory, directory);
}

/* Its own process group keeps the terminal's signals from it even before it can ignore them. */
static _Noreturn void exec_ptop(const char *path, int socket, int stderr_fd, int failure_fd)
{
	int null = open("/dev/null", O_RDWR | O_CLOEXEC);

	subprocess_volunteer_for_oom();
	prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_CLEAR_ALL, 0, 0, 0);
	if (setpgid(0, 0) == 0 && dup2(null, STDIN_FILENO) >= 0 && dup2(null, STDOUT_FILENO) >= 0 &&
	    dup2(stderr_fd, STDERR_FILENO) >= 0 && dup2(socket, PROTOCOL_FD) >= 0 &&
	    close_range(PROTOCOL_FD + 1, ~0U, CLOSE_RANGE_CLOEXEC) == 0)
		execve(path, (char *[]){ "ptop", NULL }, (char *[]){ NULL });
	send(failure_fd, &errno, sizeof(errno), MSG_NOSIGNAL);
	_exit(EXIT_FAILURE);
}

static int spawn(struct subprocess *child, const char *path, int socket, int stderr_fd)
{
	int pair[2], failure = 0;

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
		return -errno;

	auto_close int ours = pair[0], theirs = pair[1];
	pid_t pid = fork();

	if (pid == 0)
		exec_ptop(path, socket, stderr_fd, theirs);

	int result = pid < 0 ? -errno : subprocess_adopt(child, pid);

	close_fd(&theirs);
	if (result == 0 && TEMP_FAILURE_RETRY(read(ours, &failure, sizeof(failure))) < 0)
		return -errno;
	return result ?: -failure;
}

static const char *spawn_advice(int result)
{
	if (result == -EACCES)
		return "; only root and the group that owns it may: run 'usermod -aG witness USER' as root, "
		       "then log in again";
	if (result == -EPERM && prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) == 1)
		return "; no_new_privs is set, so it can get neither its AppArmor profile nor its capabilities: "
		       "remove no-new-privileges, allowPrivilegeEscalation: false, or the systemd setting that "
		       "implies NoNewPrivileges=";
	if (result == -EPERM)
		return "; its file capabilities are marked effective (=ep) and the bounding set lacks one of them: "
		       "set them with =p, and 'witness doctor' will name it";
	return "";
}

int ptop_start(struct ptop *ptop, const char *path, enum frame_type type, const void *request,
	       struct error *error)
{
	int sockets[2] = { -1, -1 }, output[2] = { -1, -1 };
	int result = 0;

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, sockets) < 0 ||
	    pipe2(output, O_CLOEXEC) < 0)
		result = -errno;
	ptop->has_many_windows = type == FRAME_WATCH;
	ptop->socket = sockets[0];
	ptop->stderr_fd = output[0];
	oom_watch_start(&ptop->oom, "");
	result = result ?: protocol_send(ptop->socket, type, request);
	result = result ?: spawn(&ptop->child, path, sockets[1], output[1]);
	close_fd(&sockets[1]);
	close_fd(&output[1]);
	if (result < 0)
		return error_set(error, result, "cannot run %s: %s%s", path, strerror(-result),
				 spawn_advice(result));
	return 0;
}

int ptop_misbehaved(struct error *error, const char *how)
{
	return error_set(error, -EPROTO, "collector (ptop) %s; the capture was discarded", how);
}

static int read_output(struct ptop *ptop, struct error *error)
{
	const size_t kept_max = sizeof(ptop->first_output) - 1;
	char bytes[4 * KIB];
	ssize_t size = read(ptop->stderr_fd, bytes, sizeof(bytes));

	if (size <= 0) {
		close_fd(&ptop->stderr_fd);
		return 0;
	}
	if (ptop->output_size < kept_max)
		memcpy(ptop->first_output + ptop->output_size, bytes,
		       MIN((size_t)size, kept_max - ptop->output_size));
	ptop->output_size += size;
	return ptop->output_size > OUTPUT_SIZE_MAX ? ptop_misbehaved(error, "wrote over 1 MiB to stderr") : 0;
}

static void expect_exit(struct ptop *ptop)
{
	ptop->deadline_ns = MIN(ptop->deadline_ns, clock_ns(CLOCK_MONOTONIC) + EXIT_GRACE_NS);
}

/* Returns -EAGAIN when there is nothing for the caller yet. */
static int read_frame(struct ptop *ptop, uint32_t allowed, union frame *ret, struct error *error)
{
	int type = protocol_receive(ptop->socket, ptop->has_sent_end ? 0 : allowed | WIRE_BIT(FRAME_FAILED),
				    ret);

	switch (type) {
	case FRAME_END:
		if (ptop->has_many_windows && ret->end.ending == ENDED_ON_TIME)
			return type;
		ptop->has_sent_end = true;
		expect_exit(ptop);
		return type;
	case FRAME_FAILED:
	case -EPIPE:
		/* Its exit status may yet tell more, such as that the worker ran out of memory. */
		if (type == FRAME_FAILED)
			ptop->failure = ret->message;
		close_fd(&ptop->socket);
		expect_exit(ptop);
		return -EAGAIN;
	case -EPROTONOSUPPORT:
		return error_set(
			error, type,
			"collector (ptop) speaks another protocol version; install witness and ptop together");
	case -EPROTO:
		return ptop_misbehaved(error, "sent a frame out of order");
	default:
		return type < 0 ? ptop_misbehaved(error, "sent a malformed frame") : type;
	}
}

static int judge_exit(struct ptop *ptop, struct error *error)
{
	subprocess_reap(&ptop->child);

	int status = ptop->child.status;
	bool killed = WIFSIGNALED(status) ? WTERMSIG(status) == SIGKILL
					  : WEXITSTATUS(status) == PTOP_EXIT_WORKER_SIGNAL + SIGKILL;
	int line_length = strcspn(ptop->first_output, "\n");

	if (status == 0 && ptop->has_sent_end)
		return PTOP_SUCCEEDED;
	if (killed && oom_watch_explain(&ptop->oom, "collector (ptop)", error))
		return -ENOMEM;
	if (*ptop->failure.text)
		return error_set(error, -EIO, "%s", ptop->failure.text);
	return error_set(error, -EIO, "collector (ptop) %s%s%s%.*s", subprocess_fate(&ptop->child),
			 ptop->has_sent_end ? "" : " before it finished", line_length ? ": " : "",
			 line_length, ptop->first_output);
}

static int next_event(struct ptop *ptop, uint32_t allowed, union frame *ret, struct error *error)
{
	enum {
		WAKE_FIRST,
		WAKE_SECOND,
		OUTPUT,
		FRAMES,
		EXIT
	};
	struct pollfd fds[] = {
		[WAKE_FIRST] = { ptop->wake_fds[0], POLLIN }, [WAKE_SECOND] = { ptop->wake_fds[1], POLLIN },
		[OUTPUT] = { ptop->stderr_fd, POLLIN },	      [FRAMES] = { ptop->socket, POLLIN },
		[EXIT] = { ptop->child.pidfd, POLLIN },
	};

	if (poll_until(fds, ARRAY_SIZE(fds), ptop->deadline_ns) < 0)
		return error_set(error, -ETIMEDOUT, "%s",
				 *ptop->failure.text
					 ? ptop->failure.text
					 : "collector (ptop) did not finish in time and was killed");
	if (fds[WAKE_FIRST].revents || fds[WAKE_SECOND].revents)
		return PTOP_WOKEN + !fds[WAKE_FIRST].revents;
	if (fds[OUTPUT].revents)
		return read_output(ptop, error) ?: -EAGAIN;
	if (fds[FRAMES].revents)
		return read_frame(ptop, allowed, ret, error);
	/* poll() looks at one descriptor after another, so last words may have come behind its back. */
	return poll_until(&fds[OUTPUT], 2, 0) == 0 ? -EAGAIN : judge_exit(ptop, error);
}

int ptop_next(struct ptop *ptop, uint32_t allowed, union frame *ret, struct error *error)
{
	int event;

	do
		event = next_event(ptop, allowed, ret, error);
	while (event == -EAGAIN);
	return event;
}

void ptop_close(struct ptop *ptop)
{
	close_fd(&ptop->socket);
	close_fd(&ptop->stderr_fd);
	subprocess_reap(&ptop->child);
}
