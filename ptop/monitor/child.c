#include "ptop/monitor/child.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "ptop/monitor/privilege.h"
#include "ptop/monitor/startup.h"

static _Noreturn void run_child(pid_t parent, int socket, int (*body)(int, struct error *))
{
	struct error error;

	if (privilege_drop(CAPS_ALL) < 0 || prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != parent)
		_exit(EXIT_FAILURE);
	prctl(PR_SET_NAME, "ptop-worker");
	if (body(socket, &error) >= 0)
		_exit(EXIT_SUCCESS);
	channel_send(socket, CHANNEL_FAILED, &error, -1);
	_exit(EXIT_FAILURE);
}

int child_start(struct child *child, int (*body)(int socket, struct error *error), struct error *error)
{
	/* Longer than a write may take, but short of our own deadline, so that the reason can be given. */
	struct timeval patience = { .tv_sec = PROTOCOL_FINISH_SEC - PROTOCOL_WRITE_SEC };
	pid_t parent = getpid();
	int pair[2];

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
		return error_set(error, -errno, "ptop cannot start its worker: %m");

	auto_close int ours = pair[0], theirs = pair[1];
	pid_t pid = -1;

	if (startup_bound_socket(ours, PROTOCOL_WRITE_SEC) < 0 ||
	    setsockopt(ours, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience)) < 0 || (pid = fork()) < 0)
		return error_set(error, -errno, "ptop cannot start its worker: %m");
	if (pid == 0) {
		close_fd(&ours);
		run_child(parent, theirs, body);
	}
	*child = (struct child){ .pid = pid, .socket = take_fd(&ours) };
	return 0;
}

/* It has closed its socket, which it does only by ending. */
static int reap(struct child *child, bool may_end, struct error *error)
{
	int status;

	if (waitpid(child->pid, &status, 0) < 0)
		return error_set(error, -errno, "ptop lost track of its worker: %m");
	child->pid = 0;
	if (WIFEXITED(status) && WEXITSTATUS(status) == 0 && may_end)
		return CHANNEL_TYPE_COUNT;
	if (WIFEXITED(status))
		return error_set(error, -ECHILD, "ptop's worker exited early, with status %d",
				 WEXITSTATUS(status));
	child->fatal_signal = WTERMSIG(status);
	return error_set(error, -ECHILD, "ptop's worker was killed by SIG%s%s",
			 sigabbrev_np(child->fatal_signal) ?: "RT",
			 child->fatal_signal == SIGBUS
				 ? ": a binary or debug file was cut short while it was being read"
				 : "");
}

int child_receive(struct child *child, uint32_t allowed, bool may_end, union channel_message *ret,
		  struct error *error)
{
	int type = channel_receive(child->socket, allowed | WIRE_BIT(CHANNEL_FAILED), ret, NULL);

	if (type == -EPIPE)
		return reap(child, may_end, error);
	if (type == -EAGAIN)
		return error_set(error, -ETIMEDOUT, "ptop's worker did not finish in time");
	if (type < 0)
		return error_set(error, type, "ptop's worker broke the protocol: %s", strerror(-type));
	if (type == CHANNEL_FAILED)
		return error_set(error, -EIO, "%s", ret->failure.text);
	return type;
}

int child_send(struct child *child, enum channel_type type, const void *body, int fd, struct error *error)
{
	union channel_message last_words;
	int result = channel_send(child->socket, type, body, fd);

	if (result == -EPIPE) {
		do
			result = child_receive(child, ~0U, false, &last_words, error);
		while (result >= 0);
		return result;
	}
	if (result == -EAGAIN)
		return error_set(error, -ETIMEDOUT, "ptop's worker stopped answering");
	return result < 0 ? error_set(error, result, "cannot write to ptop's worker: %s", strerror(-result))
			  : 0;
}

int child_give_ring(struct child *child, int ring_fd, const struct ring_settings *settings,
		    struct error *error)
{
	union channel_message ready;
	int result = child_send(child, CHANNEL_RING, settings, ring_fd, error);

	return result < 0 ? result : child_receive(child, WIRE_BIT(CHANNEL_READY), false, &ready, error);
}

void child_stop(struct child *child)
{
	if (child->pid > 0) {
		kill(child->pid, SIGKILL);
		waitpid(child->pid, NULL, 0);
	}
	child->pid = 0;
	close_fd(&child->socket);
}
