/* Probes on a file's instructions, in one process. They are placed by offset: libbpf would parse the file. */
#pragma once

#include <bpf/libbpf.h>

#include "common/vec.h"
#include "ptop/channel.h"

/* BPF_TRACE_UPROBE_MULTI, which the headers that we build with predate. */
#define UPROBE_MULTI_ATTACH_TYPE 48

struct uprobe_link {
	int fd;		       /* of a link with many probes, or -1 */
	struct bpf_link *link; /* or of one probe, through a perf event */
};

struct uprobes {
	/* From Linux 6.6, one link carries many probes, and they stop trapping the moment that it is closed.
	 */
	bool multi;
	vec_of(struct uprobe_link) links;
};

struct uprobe_request {
	const struct bpf_program *program;
	int file_fd;
	pid_t pid;
	bool on_return;
	size_t count;
	uint64_t offsets[ALLOCATOR_FUNCTIONS_MAX], cookies[ALLOCATOR_FUNCTIONS_MAX];
};

/* Needs the capabilities to load a program. */
bool uprobes_have_multi(void);

/* Returns -ESRCH when the process has gone. */
int uprobes_attach(struct uprobes *uprobes, const struct uprobe_request *request);

/* Removes them all. It waits for the kernel, which can take a tenth of a second. */
void uprobes_detach(struct uprobes *uprobes);
