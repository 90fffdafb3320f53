/*
 * What witness and ptop say to each other; docs/protocol.md gives the bytes. witness execs ptop with no
 * arguments, an empty environment and its end of a SOCK_SEQPACKET pair as PROTOCOL_FD.
 *
 *   CAPTURE  ->  TARGET  STARTED  PROGRESS*  PROBE*  GAUGES  (PROFILE* AXIS)*  END, then exit 0
 *   CHECK    ->  (CHECKED | PROBE)*  END, then exit 0
 *   FIND     ->  TARGET?  END, then exit 0
 *   WATCH    ->  WATCHING  STARTED  ((REPLICA (PROFILE* AXIS)*)*  WORN?  END)*, then exit 0 once stopped
 *
 * NOTE may come at any point after TARGET, and FAILED in place of any reply. witness may send STOP once,
 * to close the window early. Only END followed by exit status 0 is success.
 */
#pragma once

#include <limits.h>

#include "common/allowlist.h"
#include "common/axis.h"
#include "common/wire.h"

#define PROTOCOL_FD 3
#define PROTOCOL_CHUNK_MAX (32 * KIB)
#define PROTOCOL_PROFILE_MAX (64 * MIB) /* all chunks of one axis */
#define PROTOCOL_NOTES_MAX 32
#define PROTOCOL_NAME_SIZE (WORKLOAD_NAME_MAX + 1)
/* ptop gives up this long after the window closes, and on a write that blocks this long. */
#define PROTOCOL_FINISH_SEC 120
#define PROTOCOL_WRITE_SEC 10

#define MILLION 1000000
#define CAPTURE_WARMUP_SEC_MAX 3600
#define CAPTURE_DURATION_SEC_MAX 86400

enum frame_type {
	FRAME_CAPTURE,
	FRAME_CHECK,
	FRAME_STOP,
	FRAME_TARGET,
	FRAME_PROBE,
	FRAME_STARTED, /* the warmup is over and the window is open: a command may now exec */
	FRAME_PROGRESS,
	FRAME_NOTE,
	FRAME_PROFILE,
	FRAME_AXIS,
	FRAME_END,
	FRAME_FAILED,
	FRAME_CHECKED,
	FRAME_GAUGES,
	FRAME_FIND, /* a capture_request, of which only the target counts */
	FRAME_WATCH,
	FRAME_WATCHING, /* the probes work, so whatever goes wrong later may be some target's doing */
	FRAME_REPLICA,
	FRAME_WORN, /* ptop holds what it no longer needs, or an outdated list, and should be replaced */
	FRAME_TYPE_COUNT,
};

enum target_kind {
	TARGET_WORKLOAD,
	TARGET_PID,
	/* A dumpable child of the caller that waits for STARTED, then execs. It counts from that exec. */
	TARGET_COMMAND,
	TARGET_KIND_COUNT,
};

struct capture_request {
	uint32_t target_kind;
	uint32_t pid;
	char workload[PROTOCOL_NAME_SIZE];
	/* Not read for a command. For root, empty means no list, and a list only narrows a workload by its
	 * pins. */
	char allowlist_path[PATH_MAX];
	uint32_t warmup_ms, duration_ms; /* the window also closes when the last process has gone */
	uint32_t hz;
	uint32_t axes;	     /* a bit for each enum axis */
	uint32_t budget_ppm; /* of the target's CPU time, or of one core when it uses less */
};

#define WATCH_NAMES_SIZE (16 * KIB)
#define WATCH_REPLICAS_MAX 1024
/* ptop reads the list again after each window, so the longest also bounds how late a revocation is. */
#define WATCH_WINDOW_MS_MIN 100
#define WATCH_WINDOW_MS_MAX 300000

/* Asks for one window after another, of the entries that opt in with these names, this rate and these axes.
 */
struct watch_request {
	struct capture_request capture; /* its duration is a window's, and its target and warmup are unused */
	bool is_sampling;		/* otherwise replicas are only reported, with no axes */
	char names[WATCH_NAMES_SIZE];	/* each has a / before and after it */
};

struct target_report {
	uint32_t pid; /* the oldest process of the match */
	uint32_t process_count;
	uint64_t start_ticks;		     /* with the pid and the boot id, this identifies the process */
	char workload[PROTOCOL_NAME_SIZE];   /* the listed name, else the executable's; empty for a command */
	char executable[PROTOCOL_NAME_SIZE]; /* its base name; empty for a command */
	char matched_by[16];		     /* "exe", "argv0", "comm", "pid" or "command" */
};

/* A probe, or something that ptop needs. A problem says what is wrong, what it costs and how to mend it. */
struct part_report {
	char name[64];
	bool ok;
	char problem[ERROR_TEXT_MAX];
};

struct profile_chunk {
	uint32_t axis, size;
	uint8_t bytes[PROTOCOL_CHUNK_MAX];
};

/* Commits the chunks before it, which join into gzipped pprof. An unavailable axis has none. */
struct axis_report {
	uint32_t axis, state;
	uint64_t samples, lost, truncated;
	uint32_t coverage_ppm; /* how much of the window its probes were on for */
	uint64_t effective_samples;
	char reason[ERROR_TEXT_MAX];
};

enum window_ending {
	ENDED_ON_TIME,
	ENDED_BY_STOP,
	ENDED_BY_EXIT,
	ENDED_BY_EXEC, /* of another program or, for a command, of one that gains privileges */
	ENDED_COUNT,
};

struct window_report {
	uint32_t ending;
	uint64_t start_unix_ns, duration_ns;
};

/* A process that matches an entry, with its forks. Texts are empty when they are not known. */
struct replica_report {
	struct target_report target;	     /* as it was found */
	uint32_t live_pid;		     /* one of its processes, or 0 once all have gone */
	uint64_t start_unix_ns, duration_ns; /* the part of the window that it was followed for */
	bool captures_on_deploy;
	uint32_t version_file_crc; /* of the path in its entry, or 0 */
	char env[RELEASE_LABEL_MAX + 1], version[RELEASE_LABEL_MAX + 1];
	char build_id[129]; /* of its executable; for one without, its time of change and its size */
	char container_id[65], namespace[64], pod[254], pod_uid[64];
};

/* Summed over the target's processes. */
struct gauge_reading {
	uint64_t rss_bytes, threads, descriptors;
};

struct gauge_report {
	uint64_t cpu_ns, overhead_ns;
	struct gauge_reading first, last;
	uint64_t rss_peak_bytes;
	int64_t rss_bytes_per_sec;
	uint32_t readings; /* the slope needs two */
};

union frame {
	struct capture_request capture;
	struct watch_request watch;
	struct target_report target;
	struct replica_report replica;
	struct part_report part; /* PROBE and CHECKED */
	uint64_t samples_so_far; /* PROGRESS */
	struct error message;	 /* NOTE and FAILED */
	struct profile_chunk profile;
	struct axis_report axis;
	struct gauge_report gauges;
	struct window_report end;
};

bool watch_request_has(const struct watch_request *request, const char *workload);

/* For the other protocol that carries these. */
void protocol_axis_fields(struct wire *wire, struct axis_report *axis);
void protocol_replica_fields(struct wire *wire, struct replica_report *replica);

/* `body` points at the member of union frame that the type uses. Errors are those of wire.h. */
int protocol_send(int socket, enum frame_type type, const void *body);
int protocol_receive(int socket, uint32_t allowed, union frame *ret);

/* ptop's exit status when its worker died of a signal is this plus the signal, after a FAILED that says so.
 */
#define PTOP_EXIT_WORKER_SIGNAL 128
