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
	RECORD_SAMPLE, /* sections follow it, to the end of the record */
	RECORD_SEQUEL, /* more about the earlier sample that has the same token */
	RECORD_KERNEL_NAME,
};

/* Where a sample came from, and what its `detail`, `size` and `token` then are. */
enum source {
	SOURCE_CPU,	/* the syscall under way, or NO_SYSCALL */
	SOURCE_WAIT,	/* the same; the token is the thread's, and a sequel says that it has not moved */
	SOURCE_SYSCALL, /* its number; the bytes that it moved */
	SOURCE_HEAP,	/* bytes; a sequel says that they were freed */
	SOURCE_FAULT,
	SOURCE_SIGNAL, /* its number */
	SOURCE_EVENT,  /* a fork's sequel is its exec, and a connect's its failure */
	SOURCE_COUNT,
};

#define NO_SYSCALL 0xffffffff

enum behaviour_event {
	BEHAVIOUR_NONE,
	BEHAVIOUR_FORK,
	BEHAVIOUR_EXEC,
	BEHAVIOUR_CONNECT, /* not an event unless it fails */
	BEHAVIOUR_FAILED_CONNECT,
	BEHAVIOUR_RESET,
	BEHAVIOUR_RETRANSMIT,
	BEHAVIOUR_DENIED_FILE,
	BEHAVIOUR_EXECUTABLE_MAPPING,
	BEHAVIOUR_COUNT,
};

enum io_kind {
	IO_NONE,
	IO_FILE,
	IO_TCP,
	IO_UDP,
	IO_UNIX,
	IO_PIPE,
	IO_OTHER,
	IO_KIND_COUNT,
};

/* A weight is how many like it a sample stands for, times this. That of a wait is nanoseconds, times this. */
#define WEIGHT_ONE 256

struct sample_record {
	__u32 kind;
	__u32 pid; /* as ptop's PID namespace numbers it */
	__u64 time_ns;
	char thread_name[THREAD_NAME_SIZE];
	__u64 weight;
	__u64 size;
	__u64 token;
	__u32 draw; /* the burst or sweep that it is from, or 0: samples of one draw are not independent */
	__u32 detail;
	__u16 error;
	__u8 source;
	__u8 event; /* a syscall can be one too */
	__u8 io_kind;
	__u8 io_writes;
	__u8 padding[2];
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
	SECTION_CHAINS,	       /* links, each a struct link and then its recipe's blocks */
};

struct section {
	__u32 kind;
	__u32 size; /* of what follows */
	__u64 address;
};

#define USER_REGISTERS_MAX 33
#define PROBED_RETURNS_MAX 2

/* A return probe swaps a return address for the kernel's trampoline. This is the caller, as it should be. */
struct probed_return {
	__u64 sp, pc;
};

struct user_state {
	__u64 registers[USER_REGISTERS_MAX]; /* by DWARF number */
	__u64 stack_top;		     /* where the thread's first frame began, or 0 */
	__u64 goroutine_sp, goroutine_pc;    /* where the goroutine left off for a system stack, or 0 */
	__u64 goroutine_link;		     /* and its link register, on a processor that has one */
	__u64 system_sp;		     /* where Go's next switch to the system stack lands, or 0 */
	__u64 trampoline;		     /* or 0 */
	struct probed_return probed_returns[PROBED_RETURNS_MAX];
	__u8 on_system_stack;
	__u8 in_go_signal_handler;
	__u8 newborn; /* it has a new stack, and has not yet run an instruction */
	__u8 padding[5];
};

/*
 * A recipe tells the probes how to copy a chain of records, such as an interpreter's frames, at the moment of
 * a sample. It is data, so they know no runtime.
 */

#define RECIPE_HOPS_MAX 5
#define RECIPE_BLOCKS_MAX 8
#define LINK_BYTES_MAX 512 /* with its header */
#define CHAIN_LINKS_MAX 1024
#define RECIPE_TAG_BITS 3 /* a block ignores these in its pointer */
#define RECIPE_FRAME_POINTER 1
#define RECIPE_GOROUTINE 2 /* for labels: the one that the thread works for */

enum recipe_slot {
	RECIPE_FRAMES,
	RECIPE_LABELS,
	RECIPE_SLOT_COUNT,
};

/* Bytes to copy from where a word of the link so far points. What cannot be read comes out as zeros. */
struct recipe_block {
	__u16 pointer_at; /* in the link, which starts with the record's own address */
	__u16 size;	  /* a multiple of 8, or 0 after the last block */
	__s32 offset;
};

struct recipe {
	/* The first record: from `base`, each hop adds its offset and loads a pointer. */
	__u64 base; /* an address, 0 for the thread pointer, RECIPE_FRAME_POINTER or RECIPE_GOROUTINE */
	__s32 hops[RECIPE_HOPS_MAX];
	__u16 hop_count;
	__u16 links_max; /* 0 for no recipe */
	/*
	 * The next record: in a list, the pointer at `next_at`. In an array, it is `stride` bytes on, and the
	 * holder has the array's start at `array_at` and its length in words just after. With
	 * `counts_records`, it has just their number there.
	 */
	__u16 next_at, stride, array_at;
	__u16 link_size;
	__u8 counts_records;
	__u8 string_blocks; /* a bit for each that stops early, at the length which follows its pointer */
	__u8 padding[6];
	struct recipe_block blocks[RECIPE_BLOCKS_MAX];
};

struct link {
	__u64 address;
	__u64 holder; /* the address to which the last hop added its offset */
	__u16 size;   /* with this header */
	__u8 slot;
	__u8 was_cut; /* the chain goes on past its last link */
	__u8 padding[4];
};

/* The map of members, and the ring of changes to it, which the monitor reads. */

/* What a process has from its parent, and keeps when it stays at an exec. */
struct lineage {
	__u32 replica; /* a matched process and its forks; a single capture has only replica 0 */
	__u32 exec_policy;
	__u64 program_inode, program_size;
};

struct member {
	struct lineage lineage;
	__u32 is_go;	     /* the monitor sets it once the worker has seen the executable */
	__u32 is_jvm;	     /* and this once it has mapped a JVM or its launcher */
	__u32 counted;	     /* not until the monitor is sure of it, or a command's first exec */
	__s32 go_tls_offset; /* where Go keeps the running goroutine, from the thread pointer; 0 for its
				default */
	__u32 samples_without_go;
	__u64 recipe_changes;
	struct recipe recipes[RECIPE_SLOT_COUNT];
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

/* How the monitor steers the probes that can be hot, and learns what they cost. */

enum lane_id {
	LANE_SYSCALL,
	LANE_HEAP,
	LANE_FAULT,
	LANE_SIGNAL,
	LANE_SWEEP,
	LANE_COUNT,
};

/* A burst is stretched by the time that its own hits take, up to this many times its width. */
#define BURST_STRETCH_MAX 10

struct gate {
	__u64 weight;		  /* 0 while it is shut */
	__u64 start_ns, width_ns; /* no width means no end */
	__u64 delay_ns;		  /* set by the probes: the most by which any CPU has stretched the burst */
	__u64 was_crowded;	  /* set by them too: a thread was often waiting for its CPU */
	__u32 draw;
	__u32 hit_cost_ns;
};

#define METERS_MAX 256 /* more CPUs than this share meters */

/* One CPU's account of one lane. */
struct meter {
	__u64 cost_ns;	     /* of every hit, on any process */
	__u64 gated_cost_ns; /* of those while the gate was open */
	__u64 delay_ns;
	__u64 draw;
};

/* A probe on an allocator's function is told what it is by its cookie. */
struct heap_cookie {
	__u8 role;
	__u8 is_stepped; /* the kernel cannot emulate the probed instruction, so a hit costs two traps */
	__u8 allocator, function; /* its place in `called_functions` */
	__u8 rarity;		  /* it is probed in only one of this many bursts */
	__u8 padding[3];
};

#define ALLOCATORS_MAX 8

enum heap_role {
	HEAP_MALLOC,	     /* (size) */
	HEAP_NEW,	     /* the same, but it may throw, so its return cannot be probed */
	HEAP_CALLOC,	     /* (count, size) */
	HEAP_REALLOC,	     /* (pointer, size) */
	HEAP_MEMALIGN,	     /* (alignment, size) */
	HEAP_POSIX_MEMALIGN, /* (result, alignment, size) */
	HEAP_FREE,	     /* (pointer) */
	HEAP_JAVA_BUFFER, /* (class, object, the size of the thread's new buffer, that of its first object) */
	HEAP_JAVA_OBJECT, /* (class, object, size), for one that is too large for a buffer */
	HEAP_ROLE_COUNT,
	HEAP_FORWARDS = 0x80, /* a flag: glibc's passes its easy cases to malloc, which counts them */
};
