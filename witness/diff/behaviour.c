#include "witness/diff/behaviour.h"

#include "witness/diff/origin.h"

#define MS 1e6

/* clang-format off */
/* Timers keep their rate under any load, and queues grow faster than it. */
#define COUNT(spread) { spread, { 0, 1 }, .is_count = true }
#define EVENT(spread) { spread, { 0, 1 }, .is_count = true, .may_be_exact = true }
#define SIZE(spread) { spread, { 0, 1 } }
#define WAIT(spread) { spread, { 0, 2 } }

const struct behaviour behaviours[] = {
	{ AXIS_OFFCPU,  RANK_BLOCKED, "off_cpu",       "nanoseconds", "time blocked",     50 * MS,  0,    WAIT(0.5) },
	{ AXIS_LOCK,    RANK_LOCK,    "delay",         "nanoseconds", "lock waits",       20 * MS,  0.05, WAIT(0.3) },
	{ AXIS_ALLOC,   RANK_ALLOC,   "alloc_objects", "count",       "allocations",      500,      0.05, COUNT(0.1) },
	{ AXIS_ALLOC,   RANK_ALLOC,   "alloc_space",   "bytes",       "allocated memory", MIB,      0.05, SIZE(0.15) },
	{ AXIS_INUSE,   RANK_LEAK,    "inuse_space",   "bytes",       "unfreed memory",   8 * KIB,  0.1,  SIZE(0.3) },
	{ AXIS_SYSCALL, RANK_CALLS,   "calls",         "count",       "calls",            20,       0.02, COUNT(0.1) },
	{ AXIS_SYSCALL, RANK_ERRORS,  "errors",        "count",       "errors",           2,        0,    COUNT(0.25) },
	{ AXIS_SYSCALL, RANK_LATENCY, "latency",       "nanoseconds", "time",             50 * MS,  0,    WAIT(0.5) },
	{ AXIS_IO,      RANK_IO,      "operations",    "count",       "operations",       20,       0.02, COUNT(0.1) },
	{ AXIS_IO,      RANK_BYTES,   "bytes",         "bytes",       "volume",           64 * KIB, 0.05, SIZE(0.2) },
	{ AXIS_FAULT,   RANK_FAULTS,  "faults",        "count",       "page faults",      500,      0.1,  COUNT(0.3) },
	{ AXIS_EVENT,   RANK_EVENT,   "events",        "count",       "events",           0.5,      0,    EVENT(0.25) },
};
/* clang-format on */

const size_t behaviour_count = ARRAY_SIZE(behaviours);

/* How often a thread goes idle, and for how long, follows from the load and the scheduler. */
static const char idling_calls[] =
	" epoll_wait epoll_pwait epoll_pwait2 poll ppoll select pselect6 futex futex_waitv nanosleep"
	" clock_nanosleep restart_syscall sched_yield pause rt_sigsuspend rt_sigtimedwait rt_sigreturn"
	" io_getevents io_pgetevents io_uring_enter ";
/* These are work, but most of their time may be a wait for a peer. */
static const char waiting_calls[] =
	" read readv recvfrom recvmsg recvmmsg write writev sendto sendmsg sendmmsg sendfile splice accept"
	" accept4 wait4 waitid msgrcv mq_timedreceive semop semtimedop ";
static const char memory_calls[] = " brk mmap munmap mremap mprotect madvise ";
static const char routine_errors[] = " EAGAIN EINTR EINPROGRESS ";
/* The network causes these, and Go's scheduler sends itself that signal. */
static const char ambient_events[] = ",tcp retransmit,tcp reset,signal SIGURG,";
/* A JVM checks for null, divides, stops for collections and samples itself by these. */
static const char jvm_signals[] = ",signal SIGSEGV,signal SIGBUS,signal SIGFPE,signal SIGILL,signal SIGUSR2,";
/* Where the kernel holds a thread up for a disk or for a lock of its own. */
static const char *const blocking_frames[] = {
	"io_schedule", "folio_wait_",  "submit_bio_wait", "jbd2_",	  "xlog_",
	"rwsem_down_", "__mutex_lock", "balance_dirty_",  "rpc_wait_bit",
};

/* The list starts with its separator. */
static bool is_listed(const char *list, const char *word)
{
	for (const char *at = list; word[0] && (at = strstr(at + 1, word));)
		if (at[-1] == list[0] && at[strlen(word)] == list[0])
			return true;
	return false;
}

static const char *name_of(const struct profile *profile, uint32_t id)
{
	const struct profile_location *location = profile_location(profile, id);

	if (!location->line_count)
		return "";
	return profile_string(profile, profile_function(profile, location->lines[0].function)->name);
}

static const char *name_in(const struct profile *profile, uint32_t id, const char *mapping)
{
	uint32_t own = profile_location(profile, id)->mapping;

	if (own == PROFILE_NO_MAPPING ||
	    !equals(profile_string(profile, profile_mapping(profile, own)->file), mapping))
		return "";
	return name_of(profile, id);
}

const char *behaviour_name(const struct profile *profile, const struct profile_sample *sample)
{
	return sample->depth ? name_in(profile, sample->locations[0], MAPPING_BEHAVIOUR) : "";
}

static bool is_blocked(const struct profile *profile, const struct profile_sample *sample)
{
	for (size_t i = 0; i < sample->depth; i++) {
		const char *name = name_in(profile, sample->locations[i], MAPPING_KERNEL);

		for (size_t j = 0; name[0] && j < ARRAY_SIZE(blocking_frames); j++)
			if (starts_with(name, blocking_frames[j]))
				return true;
	}
	return false;
}

/* When a JVM compiles and collects depends on its age and on luck. What the program allocates is an axis. */
static bool is_jvm_housekeeping(const struct profile *profile, const struct profile_sample *sample,
				const char *act_name)
{
	for (size_t i = 0; i < sample->depth; i++) {
		const char *name = name_in(profile, sample->locations[i], "libjvm.so");

		if (name[0] && (origin_realm(name) != REALM_CODE || is_listed(jvm_signals, act_name)))
			return true;
	}
	return false;
}

/* So it is with V8, for which Node.js also keeps a pool of threads. */
static bool is_v8_housekeeping(const struct profile *profile, const struct profile_sample *sample)
{
	for (size_t i = 0; i < sample->depth; i++) {
		const char *name = name_of(profile, sample->locations[i]);

		if ((starts_with(name, "v8::") && origin_realm(name) != REALM_CODE) ||
		    equals(name, "node::(anonymous namespace)::PlatformWorkerThread"))
			return true;
	}
	return false;
}

static const char *error_of(const struct profile *profile, const struct profile_sample *sample)
{
	size_t count;
	const struct profile_label *label = profile_labels(profile, sample->labels, &count);

	for (; count > 0; count--, label++)
		if (equals(profile_string(profile, label->key), LABEL_ERRNO))
			return profile_string(profile, label->text);
	return "";
}

struct act behaviour_act(const struct behaviour *behaviour, const struct profile *profile,
			 const struct profile_sample *sample)
{
	enum rank rank = behaviour->rank;
	struct act act = { behaviour_name(profile, sample),
			   rank == RANK_ERRORS ? error_of(profile, sample) : "", rank };

	if (rank == RANK_CALLS && is_listed(memory_calls, act.name))
		act.rank = RANK_MEMORY_CALLS;
	if (is_listed(idling_calls, act.name) || is_listed(routine_errors, act.error) ||
	    is_listed(ambient_events, act.name) || is_jvm_housekeeping(profile, sample, act.name) ||
	    is_v8_housekeeping(profile, sample) ||
	    (rank == RANK_LATENCY && is_listed(waiting_calls, act.name)) ||
	    (rank == RANK_BLOCKED && !is_blocked(profile, sample)))
		act.rank = RANK_ASIDE;
	return act;
}
