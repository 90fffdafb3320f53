#include "witness/agent/command.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#define TERMINATION_GRACE_NS (5 * NS_PER_SEC)

static const char *const token_variables[] = { "WITNESS_TOKEN", "WITNESS_READ_TOKEN",
					       "RUNNER_BOOTSTRAP_TOKEN" };

/* The gate closes at exec, so the parent reads either nothing or the reason for a failure. */
static _Noreturn void exec_when_released(int gate, char *const *argv, bool keep_stdout_free)
{
	sigset_t none;
	char go;

	prctl(PR_SET_PDEATHSIG, SIGTERM);
	for (size_t i = 0; i < ARRAY_SIZE(token_variables); i++)
		unsetenv(token_variables[i]);
	if (keep_stdout_free)
		dup2(STDERR_FILENO, STDOUT_FILENO);
	if (TEMP_FAILURE_RETRY(read(gate, &go, 1)) != 1)
		_exit(EXIT_FAILURE);
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	execvp(argv[0], argv);
	send(gate, &errno, sizeof(errno), MSG_NOSIGNAL);
	_exit(EXIT_FAILURE);
}

int command_fork(struct command *command, char *const *argv, bool keep_stdout_free, struct error *error)
{
	int pair[2];

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
		return error_set(error, -errno, "cannot run '%s': %m", argv[0]);

	auto_close int ours = pair[0];
	auto_close int theirs = pair[1];
	pid_t pid = fork();

	if (pid == 0) {
		close(ours);
		exec_when_released(theirs, argv, keep_stdout_free);
	}

	int result = pid < 0 ? -errno : subprocess_adopt(&command->child, pid);

	if (result < 0)
		return error_set(error, result, "cannot run '%s': %s", argv[0], strerror(-result));
	command->argv = argv;
	command->gate = take_fd(&ours);
	return 0;
}

int command_release(struct command *command, struct error *error)
{
	auto_close int gate = take_fd(&command->gate);
	int reason = 0;

	if (send(gate, "", 1, MSG_NOSIGNAL) < 0 ||
	    TEMP_FAILURE_RETRY(read(gate, &reason, sizeof(reason))) < 0)
		reason = errno;
	return reason ? error_set(error, -reason, "cannot run '%s': %s", command->argv[0], strerror(reason))
		      : 0;
}

void command_wait(const struct command *command, int stop_fd, uint64_t deadline_ns)
{
	struct pollfd fds[] = { { command->child.pidfd, POLLIN }, { stop_fd, POLLIN } };

	poll_until(fds, ARRAY_SIZE(fds), deadline_ns);
}

void command_end(struct command *command)
{
	if (command->gate < 0 && !subprocess_has_ended(&command->child)) {
		subprocess_signal(&command->child, SIGTERM);
		command_wait(command, -1, clock_ns(CLOCK_MONOTONIC) + TERMINATION_GRACE_NS);
	}
	close_fd(&command->gate);
	subprocess_reap(&command->child);
}
