/* What the probes and ptop share. No kernel address appears in any of it. */
#pragma once

#include <linux/types.h>

#define THREAD_NAME_SIZE 16
#define KERNEL_NAME_SIZE 128
#define KERNEL_DEPTH_MAX 127
#define STACK_CHUNK 1024 /* divides a page, so a chunk is readable as a whole or not at all */
#define STACK_CHUNKS_MAX 256
#define MEMBERS_MAX 32768

/* The sample ring, which the worker reads. */

enum record_kind {
	RECORD_SAMPLE,
	RECORD_KERNEL_NAME,
};

/* Sections follow it, to the end of the record. */
struct sample_record {
	__u32 kind;
	__u32 pid; /* as ptop's PID namespace numbers it */
	__u64 time_ns;
	char thread_name[THREAD_NAME_SIZE];
};

/* Comes before the first sample that uses `id`. */
struct kernel_name_record {
	__u32 kind;
	__u32 padding;
	__u64 id; /* a hash of the name */
	char name[KERNEL_NAME_SIZE];
};

enum section_kind {
	SECTION_KERNEL_FRAMES, /* name ids, leaf first */
	SECTION_USER_STATE,    /* empty while a thread has no user context, as in exec and exit */
	SECTION_STACK,	       /* bytes from `address` up; unreadable chunks are zeros */
};

struct section {
	__u32 kind;
	__u32 size; /* of what follows */
	__u64 address;
};

#define USER_REGISTERS_MAX 33

struct user_state {
	__u64 registers[USER_REGISTERS_MAX]; /* by DWARF number */
	__u64 stack_top;		     /* where the thread's first frame began, or 0 */
	__u64 goroutine_sp, goroutine_pc;    /* where the goroutine left off for a system stack, or 0 */
	__u64 system_sp;		     /* where Go's next switch to the system stack lands, or 0 */
	__u8 on_system_stack;
	__u8 in_go_signal_handler;
	__u8 newborn; /* it has not yet run an instruction */
	__u8 padding[5];
};

/* The map of members, and the ring of changes to it, which the monitor reads. */

struct member {
	__u32 counted;	     /* not until a command's first exec */
	__s32 go_tls_offset; /* where Go keeps the running goroutine, from the thread pointer; 0 for its
				default */
	__u32 samples_without_go;
};

enum exec_policy {
	EXEC_LEAVES,
	EXEC_STAYS_IN_SAME_PROGRAM,
	EXEC_STAYS,
};

enum member_event {
	MEMBER_FORKED,
	MEMBER_STAYED_AT_EXEC,
	MEMBER_LEFT_AT_EXEC,
	MEMBER_EXITED,
};

struct member_record {
	__u64 time_ns;
	__u32 event;
	__u32 pid;
	__u32 parent;
	__u32 padding;
};
