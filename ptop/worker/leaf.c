#include "ptop/worker/leaf.h"

#include <seccomp.h>
#include <stdio.h>

static const char *const io_names[IO_KIND_COUNT] = {
	[IO_NONE] = "other", [IO_FILE] = "file", [IO_TCP] = "tcp",     [IO_UDP] = "udp",
	[IO_UNIX] = "unix",  [IO_PIPE] = "pipe", [IO_OTHER] = "other",
};

static const char *const event_names[BEHAVIOUR_COUNT] = {
	[BEHAVIOUR_NONE] = "event",
	[BEHAVIOUR_FORK] = "fork",
	[BEHAVIOUR_EXEC] = "exec",
	[BEHAVIOUR_CONNECT] = "connect",
	[BEHAVIOUR_FAILED_CONNECT] = "failed connect",
	[BEHAVIOUR_RESET] = "tcp reset",
	[BEHAVIOUR_RETRANSMIT] = "tcp retransmit",
	[BEHAVIOUR_DENIED_FILE] = "denied file",
	[BEHAVIOUR_EXECUTABLE_MAPPING] = "new executable mapping",
};

static void name_or_number(char *out, const char *prefix, const char *name, const char *unnamed, int number)
{
	if (name)
		snprintf(out, LEAF_NAME_SIZE, "%s%s", prefix, name);
	else
		snprintf(out, LEAF_NAME_SIZE, "%s %d", unnamed, number);
}

void leaf_name(struct leaf leaf, char name[LEAF_NAME_SIZE])
{
	auto_free char *syscall_name = NULL;

	switch (leaf.kind) {
	case LEAF_SYSCALL:
		syscall_name = seccomp_syscall_resolve_num_arch(SCMP_ARCH_NATIVE, leaf.number);
		return name_or_number(name, "", syscall_name, "syscall", leaf.number);
	case LEAF_SIGNAL:
		return name_or_number(name, "signal SIG", sigabbrev_np(leaf.number), "signal", leaf.number);
	case LEAF_READ:
	case LEAF_WRITE:
		snprintf(name, LEAF_NAME_SIZE, "%s %s", io_names[leaf.number % IO_KIND_COUNT],
			 leaf.kind == LEAF_READ ? "read" : "write");
		return;
	}
	snprintf(name, LEAF_NAME_SIZE, "%s", event_names[leaf.number % BEHAVIOUR_COUNT]);
}
