/* The few kernel types that the probes read. libbpf finds each member by name in the running kernel's BTF. */
#pragma once

#include <linux/bpf.h>
#include <stdbool.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#define TASK_RUNNING 0
#define PF_EXITING 0x4
#define PF_IO_WORKER 0x10
#define BINPRM_FLAGS_ENFORCE_NONDUMP 0x1

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

#include "bpf/arch_types.h"

struct ns_common {
	unsigned int inum;
};

struct pid_namespace {
	struct ns_common ns;
};

struct upid {
	int nr;
	struct pid_namespace *ns;
};

struct pid {
	unsigned int level;
	struct upid numbers[1];
};

typedef struct {
	int counter;
} atomic_t;

struct signal_struct {
	atomic_t live;
	unsigned long long sum_sched_runtime;
};

struct xol_area {
	unsigned long vaddr;
};

struct uprobes_state {
	struct xol_area *xol_area;
};

struct mm_struct {
	struct uprobes_state uprobes_state;
	unsigned long start_stack;
};

struct vm_area_struct {
	unsigned long vm_end;
};

struct sched_avg {
	unsigned long runnable_avg, util_avg;
};

struct sched_entity {
	unsigned long long sum_exec_runtime;
	struct sched_avg avg;
};

struct sched_info {
	unsigned long long last_arrival, last_queued;
};

struct thread_info {
	unsigned int cpu;
};

struct fdtable {
	unsigned int max_fds;
	struct file **fd;
};

struct files_struct {
	struct fdtable *fdt;
};

struct return_instance {
	unsigned long stack, orig_ret_vaddr;
	struct return_instance *next;
};

struct uprobe_task {
	struct return_instance *return_instances;
	unsigned long vaddr, xol_vaddr;
};

struct task_struct {
	struct uprobe_task *utask;
	struct thread_info thread_info;
	unsigned int __state;
	int on_cpu;
	unsigned long nvcsw, nivcsw;
	struct sched_entity se;
	struct sched_info sched_info;
	struct files_struct *files;
	char comm[16];
	unsigned int flags;
	unsigned int in_execve : 1;
	int pid, tgid;
	struct task_struct *group_leader;
	struct pid *thread_pid;
	struct mm_struct *mm;
	struct signal_struct *signal;
	unsigned long sas_ss_sp, sas_ss_size;
	struct thread_struct thread;
};

struct inode {
	unsigned short i_mode;
	unsigned long i_ino;
	long long i_size;
};

struct file {
	struct inode *f_inode;
	void *private_data;
};

typedef struct {
	struct net *net;
} possible_net_t;

struct sock_common {
	unsigned int skc_rcv_saddr;
	unsigned short skc_num;
	possible_net_t skc_net;
	unsigned short skc_family;
	unsigned char skc_state;
};

struct sock {
	struct sock_common __sk_common;
	unsigned short sk_protocol;
};

struct socket {
	struct sock *sk;
};

struct bpf_iter__task {
	struct task_struct *task;
};

struct bpf_iter__task_file {
	struct task_struct *task;
	struct file *file;
};

struct linux_binprm {
	unsigned int secureexec : 1;
	unsigned int interp_flags;
	struct file *file;
};

#pragma clang attribute pop
