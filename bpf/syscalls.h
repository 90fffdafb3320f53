/* Syscalls, and the I/O and events among them. One tracepoint, at exit, sees both arguments and result. */
#pragma once

#include <linux/errno.h>
#include <linux/in.h>
#include <linux/mman.h>
#include <linux/stat.h>

#include "bpf/gate.h"
#include "bpf/snapshot.h"
#include "bpf/thinning.h"

#define AF_UNIX 1
#define AF_INET 2
#define AF_INET6 10
#define FIRST_RESTART_CODE 512 /* these never reach the program */
#define MESSAGE_HEADER_SIZE 64 /* struct mmsghdr */
#define MESSAGE_LENGTH_AT 56

static __always_inline enum io_kind socket_kind(struct socket *socket)
{
	struct sock *sock = BPF_CORE_READ(socket, sk);
	__u16 family = BPF_CORE_READ(sock, __sk_common.skc_family),
	      protocol = BPF_CORE_READ(sock, sk_protocol);

	if (family != AF_INET && family != AF_INET6)
		return family == AF_UNIX ? IO_UNIX : IO_OTHER;
	return protocol == IPPROTO_TCP || protocol == IPPROTO_MPTCP ? IO_TCP
	       : protocol == IPPROTO_UDP			    ? IO_UDP
								    : IO_OTHER;
}

__noinline int kind_of_descriptor(__u32 fd)
{
	struct fdtable *table = bpf_get_current_task_btf()->files->fdt;
	struct file *file = NULL;

	if (fd < table->max_fds)
		bpf_probe_read_kernel(&file, sizeof(void *), BPF_CORE_READ(table, fd) + fd);

	__u32 type = BPF_CORE_READ(file, f_inode, i_mode) & S_IFMT;

	if (type == S_IFSOCK)
		return socket_kind(BPF_CORE_READ(file, private_data));
	/* An eventfd and its like have no type. */
	return type == S_IFIFO ? IO_PIPE : type ? IO_FILE : IO_OTHER;
}

struct message_sum {
	__u64 vector, bytes;
};

static long add_message(__u64 index, struct message_sum *sum)
{
	sum->bytes += (__u32)user_word(NULL, sum->vector + index * MESSAGE_HEADER_SIZE + MESSAGE_LENGTH_AT);
	return 0;
}

enum transfer_flag {
	READS = 1,
	WRITES = 2,
	COUNTS_MESSAGES = 4, /* and not bytes */
	TO_THIRD_ARGUMENT = 8,
};

/* A copy between two descriptors counts as a write to the second. Global, or each case is verified apart. */
__noinline int transfer_of(__u32 number)
{
	switch (number) {
	case __NR_read:
	case __NR_pread64:
	case __NR_readv:
	case __NR_preadv:
	case __NR_preadv2:
	case __NR_recvfrom:
	case __NR_recvmsg:
		return READS;
	case __NR_write:
	case __NR_pwrite64:
	case __NR_writev:
	case __NR_pwritev:
	case __NR_pwritev2:
	case __NR_sendto:
	case __NR_sendmsg:
	case __NR_sendfile:
		return WRITES;
	case __NR_recvmmsg:
		return READS | COUNTS_MESSAGES;
	case __NR_sendmmsg:
		return WRITES | COUNTS_MESSAGES;
	case __NR_splice:
	case __NR_copy_file_range:
		return WRITES | TO_THIRD_ARGUMENT;
	}
	return 0;
}

__noinline int event_of(__u32 number, __u32 error, __u64 first, __u64 third)
{
	switch (number) {
		ARCH_OLD_OPEN_SYSCALLS
	case __NR_openat:
	case __NR_openat2:
		return error == EACCES || error == EPERM ? BEHAVIOUR_DENIED_FILE : BEHAVIOUR_NONE;
	case __NR_mmap:
	case __NR_mprotect:
	case __NR_pkey_mprotect:
		return !error && (third & PROT_EXEC) ? BEHAVIOUR_EXECUTABLE_MAPPING : BEHAVIOUR_NONE;
	case __NR_connect:
		/* Once TCP has a route, the socket's own tracepoint sees a failure, however late it comes. */
		if (error && (error == ENETUNREACH || kind_of_descriptor(first) != IO_TCP))
			return BEHAVIOUR_FAILED_CONNECT;
	}
	return BEHAVIOUR_NONE;
}

/* Global, so that its many paths join before the snapshot. */
__noinline int describe_syscall(struct sample_record *header)
{
	struct pt_regs *regs = (struct pt_regs *)bpf_task_pt_regs(bpf_get_current_task_btf());

	if (!header)
		return 0;

	int transfer = transfer_of(header->detail);
	__u64 first = arch_syscall_argument(regs, 0), third = arch_syscall_argument(regs, 2);
	struct message_sum sum = { arch_syscall_argument(regs, 1) };

	header->event = event_of(header->detail, header->error, first, third);
	if (!header->size)
		return 0;
	header->io_kind = kind_of_descriptor(transfer & TO_THIRD_ARGUMENT ? third : first);
	header->io_writes = !!(transfer & WRITES);
	if (transfer & COUNTS_MESSAGES) {
		bpf_loop(header->size, add_message, &sum, 0);
		header->size = sum.bytes;
	}
	return 0;
}

/* Fills in the header, and returns whether this call is to have a snapshot. Global for the same reason. */
__noinline int pick_syscall(struct sample_record *header, __s64 result)
{
	if (!header || !gate_admits(LANE_SYSCALL, gates[LANE_SYSCALL].hit_cost_ns, header))
		return false;
	header->detail = arch_syscall_number((struct pt_regs *)bpf_task_pt_regs(bpf_get_current_task_btf()));
	if (header->detail == NO_SYSCALL)
		return false;
	if (result < 0 && result > -FIRST_RESTART_CODE && result != -EINPROGRESS)
		header->error = -result;
	if (result > 0 && transfer_of(header->detail))
		header->size = result;
	header->weight = thin_in_stratum(SOURCE_SYSCALL, header->detail * 2 + !!header->error, header->weight,
					 header->size);
	return header->weight != 0;
}

SEC("tp_btf/sys_exit")
int on_syscall(__u64 *arguments)
{
	struct sample_record header = { .source = SOURCE_SYSCALL };

	if (pick_syscall(&header, arguments[1])) {
		describe_syscall(&header);
		submit_snapshot(NULL, NULL, &header);
		gate_allow_for_snapshot(LANE_SYSCALL, &header);
	}
	return 0;
}
