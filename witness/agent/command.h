/* A command to capture. It is forked first and waits, so that ptop is ready before its first instruction. */
#pragma once

#include "common/error.h"
#include "witness/collector/subprocess.h"

struct command {
	char *const *argv;
	struct subprocess child;
	int gate; /* until it is released */
};

#define COMMAND_UNSET ((struct command){ .child.pidfd = -1, .gate = -1 })

/* Its environment is ours without the tokens. With `keep_stdout_free`, its output goes to our stderr. */
int command_fork(struct command *command, char *const *argv, bool keep_stdout_free, struct error *error);

/* Lets it run, and waits for its exec. */
int command_release(struct command *command, struct error *error);

/* Waits for it to end, but not past the deadline, nor once `stop_fd` (which may be -1) is readable. */
void command_wait(const struct command *command, int stop_fd, uint64_t deadline_ns);

/* Reaps it. One that still runs gets SIGTERM, and SIGKILL 5 s later; one that was never released never runs.
 */
void command_end(struct command *command);
