/*
 * What the monitor and the worker say to each other. The monitor tells, unasked, how the members' address
 * spaces change; the worker may ask for a few things, one at a time.
 */
#pragma once

#include "bpf/record.h"
#include "common/allowlist.h"
#include "common/protocol.h"

enum channel_type {
	/* To the worker. */
	CHANNEL_RING,	      /* with the sample ring; comes first */
	CHANNEL_FILE,	      /* with a mapped ELF file; files are numbered from 0 as they are sent */
	CHANNEL_MISSING_FILE, /* one that could not be opened; it takes a number too */
	CHANNEL_CHANGE,
	CHANNEL_LABELS,	   /* comes before its replica's first change, if there are any */
	CHANNEL_SYNCED,	   /* every change up to this time has been sent */
	CHANNEL_SIDE_FILE, /* with the file */
	CHANNEL_NO_SIDE_FILE,
	CHANNEL_SURVEY, /* answer READY once every file so far has been searched for an allocator */
	CHANNEL_AXIS,	/* what the monitor knows of an axis that was asked for; the worker adds the rest */
	CHANNEL_MEMORY, /* answers GO_PROCESS when RUNTIME_AXES are wanted, with a read-only /proc/PID/mem */
	CHANNEL_NO_MEMORY,
	CHANNEL_LENT, /* answers BORROW and BORROW_CODE_FILE in the same way */
	CHANNEL_NOT_LENT,
	CHANNEL_WINDOW_OPENS,  /* answer READY */
	CHANNEL_WINDOW_CLOSES, /* the last one does */
	CHANNEL_REPLICA,       /* one that the next FINISH is to send; any other is forgotten then */
	CHANNEL_FINISH,	       /* send the window; then exit if it was the last, else answer READY */
	/* To the monitor. */
	CHANNEL_READY, /* the sandbox is up */
	CHANNEL_SYNC,
	CHANNEL_OPEN,
	CHANNEL_BORROW,		  /* the memory of a process that holds a language runtime */
	CHANNEL_BORROW_CODE_FILE, /* its perf map or jitdump */
	CHANNEL_RECIPE,		  /* these three are news, and the worker does not wait */
	CHANNEL_ALLOCATOR,
	CHANNEL_GO_PROCESS,
	CHANNEL_FAILED,
	CHANNEL_TYPE_COUNT,
};

/* In place of a file's number. */
#define FILE_ANONYMOUS UINT32_MAX
#define FILE_VDSO (UINT32_MAX - 1)

enum space_change_kind {
	SPACE_MAPPED,
	SPACE_MAPPED_PROGRAM, /* a mapping of the main executable */
	SPACE_FORKED,
	SPACE_CLEARED,
	SPACE_CHANGE_COUNT,
};

/* Only executable mappings are told. An unmapping never is: no sample can lie in one until it is mapped
 * again. */
struct space_change {
	uint64_t time_ns;
	uint32_t kind, pid, parent, file;
	uint64_t start, end, file_offset;
	uint32_t replica; /* the one that the process belongs to */
};

struct file_path {
	uint32_t file; /* for OPEN: the mapped file in whose root to look */
	char path[PATH_MAX];
};

struct ring_settings {
	uint32_t axes;
	uint64_t period_ns; /* of the CPU timer */
	bool has_replicas;  /* otherwise all is replica 0, and is sent without a word about it */
	uint32_t batch_ms; /* samples wait this long: waking for each one would cost more than unwinding it */
};

struct window_totals {
	uint64_t start_unix_ns, duration_ns;
};

struct numbered_replica {
	uint32_t number;
	struct replica_report report;
};

struct replica_labels {
	uint32_t replica;
	struct label_names names;
};

/* The axes of which a runtime may keep its own records. */
#define RUNTIME_AXES (AXIS_BIT(AXIS_ALLOC) | AXIS_BIT(AXIS_INUSE) | AXIS_BIT(AXIS_LOCK))

struct memory_answer {
	uint32_t pid, error;
};

/* With the time of the SPACE_CLEARED or SPACE_FORKED that began it, a PID names one address space. */
struct process_name {
	uint32_t pid;
	uint64_t born_ns;
};

#define CODE_FILE_BYTES_MAX (256 * MIB)
/* A file's times come from a clock that moves once a tick. */
#define FILE_TIME_LAG_NS (10 * NS_PER_MS)

struct recipe_order {
	struct process_name process;
	uint32_t slot;
	struct recipe recipe;
};

#define ALLOCATOR_FUNCTIONS_MAX 26

/* Where a file's allocation functions start. The monitor never looks for a name in a target's file. */
struct allocator {
	uint32_t file, count;
	struct allocator_function {
		uint64_t file_offset;
		uint32_t role; /* as in struct heap_cookie */
		bool is_stepped;
	} functions[ALLOCATOR_FUNCTIONS_MAX];
};

union channel_message {
	struct file_path file; /* FILE, MISSING_FILE and OPEN */
	struct space_change change;
	uint64_t time_ns; /* SYNC and SYNCED */
	struct allocator allocator;
	struct ring_settings ring;
	uint32_t pid; /* GO_PROCESS */
	struct memory_answer memory;
	struct process_name borrow;
	struct recipe_order recipe;
	struct axis_report axis;
	struct numbered_replica replica;
	struct replica_labels labels;
	struct window_totals finish;
	struct error failure;
};

/* Lowers an axis's state. The first of the worst reasons is the one that is kept. */
void axis_degrade(struct axis_report *report, enum axis_state state, const char *format, ...)
	__attribute__((format(printf, 3, 4)));

/* As wire_send() and wire_receive(). */
int channel_send(int socket, enum channel_type type, const void *body, int fd);
int channel_receive(int socket, uint32_t allowed, union channel_message *ret, int *ret_fd);
