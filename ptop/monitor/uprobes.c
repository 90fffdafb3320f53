#include "ptop/monitor/uprobes.h"

#include <bpf/bpf.h>
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "ptop/monitor/privilege.h"

#define UPROBE_MULTI_RETURN 1
#define CLOSER_STACK_SIZE (16 * KIB)

/* The part of union bpf_attr that BPF_LINK_CREATE reads for such a link. */
struct multi_link {
	uint32_t program_fd, target_fd, attach_type, link_flags;
	uint64_t path, offsets, reference_counters, cookies;
	uint32_t count, flags, pid, padding;
};

static int create_multi_link(int program_fd, const char *path, const struct uprobe_request *request)
{
	struct multi_link link = {
		.program_fd = program_fd,
		.attach_type = UPROBE_MULTI_ATTACH_TYPE,
		.path = (uintptr_t)path,
		.offsets = (uintptr_t)request->offsets,
		.cookies = (uintptr_t)request->cookies,
		.count = request->count,
		.flags = request->on_return ? UPROBE_MULTI_RETURN : 0,
		.pid = request->pid,
	};
	int fd = syscall(SYS_bpf, BPF_LINK_CREATE, &link, sizeof(link));

	return fd < 0 ? -errno : fd;
}

bool uprobes_have_multi(void)
{
	const struct bpf_insn return_zero[] = { { .code = BPF_ALU64 | BPF_MOV | BPF_K },
						{ .code = BPF_JMP | BPF_EXIT } };
	LIBBPF_OPTS(bpf_prog_load_opts, options, .expected_attach_type = UPROBE_MULTI_ATTACH_TYPE);
	auto_close int program_fd = bpf_prog_load(BPF_PROG_TYPE_KPROBE, NULL, "Dual MIT/GPL", return_zero,
						  ARRAY_SIZE(return_zero), &options);

	/* Only a kernel that knows such links gets as far as objecting to a folder. */
	return program_fd >= 0 &&
	       create_multi_link(program_fd, "/", &(struct uprobe_request){ .count = 1 }) == -EBADF;
}

int uprobes_attach(struct uprobes *uprobes, const struct uprobe_request *request)
{
	with_capabilities(CAPS_TO_OPEN_EVENTS | CAPS_TO_INSPECT);
	char path[32];

	if (vec_reserve(&uprobes->links, request->count) < 0)
		return -ENOMEM;
	snprintf(path, sizeof(path), "/proc/self/fd/%d", request->file_fd);
	if (uprobes->multi && request->count) {
		int fd = create_multi_link(bpf_program__fd(request->program), path, request);

		return fd < 0 ? fd : vec_push(&uprobes->links, (struct uprobe_link){ fd });
	}
	for (size_t i = 0; i < request->count; i++) {
		LIBBPF_OPTS(bpf_uprobe_opts, options, .bpf_cookie = request->cookies[i],
			    .retprobe = request->on_return);
		struct bpf_link *link = bpf_program__attach_uprobe_opts(request->program, request->pid, path,
									request->offsets[i], &options);

		if (!link)
			return -errno;
		uprobes->links.items[uprobes->links.count++] = (struct uprobe_link){ -1, link };
	}
	return 0;
}

struct closer {
	_Alignas(16) char stack[CLOSER_STACK_SIZE];
	int fd;
	pid_t pid;
};

static int close_and_exit(void *closer)
{
	return syscall(SYS_close, ((struct closer *)closer)->fd);
}

/*
 * The kernel leaves the breakpoint in the target for good if the thread that removes it has SIGKILL pending.
 * So the last reference is closed by a process of its own, which a signal to ptop does not reach.
 */
static void start_closer(struct closer *closer, struct uprobe_link *link)
{
	closer->fd = link->link ? fcntl(bpf_link__fd(link->link), F_DUPFD_CLOEXEC, 0) : link->fd;
	bpf_link__destroy(link->link);
	closer->pid =
		clone(close_and_exit, closer->stack + sizeof(closer->stack), CLONE_VM | CLONE_FILES, closer);
	if (closer->pid < 0)
		close_fd(&closer->fd);
}

static void close_here(struct uprobe_link *link)
{
	close_fd(&link->fd);
	bpf_link__destroy(link->link);
}

/* Each close waits out a grace period, during which the probes that are yet to be closed would trap. */
void uprobes_detach(struct uprobes *uprobes)
{
	auto_free struct closer *closers = malloc(uprobes->links.count * sizeof(*closers) + 1);
	/* A multi link lets go within microseconds, and waiting for a closer to run would cost more. */
	size_t count = closers ? uprobes->links.count - (uprobes->multi && uprobes->links.count) : 0;

	for (size_t i = 0; i < uprobes->links.count; i++) {
		if (i < count)
			start_closer(&closers[i], &uprobes->links.items[i]);
		else
			close_here(&uprobes->links.items[i]);
	}
	for (size_t i = 0; i < count; i++)
		if (closers[i].pid > 0)
			TEMP_FAILURE_RETRY(waitpid(closers[i].pid, NULL, __WCLONE));
	vec_free(&uprobes->links);
}
