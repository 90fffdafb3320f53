/* The few kernel types that the probes read. libbpf finds each member by name in the running kernel's BTF. */
#pragma once

#include <linux/bpf.h>
#include <stdbool.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#define PF_EXITING 0x4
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
};

struct mm_struct {
	unsigned long start_stack;
};

struct vm_area_struct {
	unsigned long vm_end;
};

struct task_struct {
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
	unsigned long i_ino;
	long long i_size;
};

struct file {
	struct inode *f_inode;
};

struct linux_binprm {
	unsigned int secureexec : 1;
	unsigned int interp_flags;
	struct file *file;
};

#pragma clang attribute pop
