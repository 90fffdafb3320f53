#include "ptop/worker/locks.h"

#include <fnmatch.h>

/* A lock function further from the leaf than this is running a callback, not waiting. */
#define USER_LOCATIONS_MAX 8
#define JAVA_LOCATIONS_MAX 16

static const char *const kernel_locks[] = { "futex_lock_pi", "locks_lock_inode_wait", "fcntl_setlk*",
					    "do_lock_file_wait" };

static const char *const user_locks[] = {
	"*pthread_mutex_*lock",
	"*pthread_mutex_lock_full",
	"*pthread_rwlock_*lock",
	"__lll_lock_wait*",
	"__lock",     /* musl's own */
	"__lockfile", /* and its stdio's */
	"std::*::lock_contended",
	"std::*::read_contended",
	"std::*::write_contended",
	"parking_lot::*::lock_*slow",
	"absl::*Mutex::LockSlow*",
	"*SpinLock::SlowLock",
	"folly::SharedMutex*::lock*",
};

/* Taking the mutex again is part of these, but it is not what they wait for. */
static const char *const idle_waits[] = { "*pthread_cond_*wait*", "absl::*CondVar::Wait*",
					  "absl::*Mutex::Await*" };

/* A JVM parks a thread on a condition variable whatever it waits for, so these count from further up. */
static const char *const java_locks[] = {
	"ObjectMonitor::enter*",
	"java/util/concurrent/locks/Reentrant*Lock.lock*",
	"java/util/concurrent/locks/Reentrant*Lock.tryLock",
	"java/util/concurrent/locks/StampedLock.acquire*",
};

static bool has_name(const struct profile *profile, uint32_t id, const char *const *patterns, size_t count)
{
	const struct profile_location *location = profile_location(profile, id);

	for (size_t line = 0; line < location->line_count; line++)
		for (size_t i = 0; i < count; i++)
			if (fnmatch(patterns[i],
				    profile_string(
					    profile,
					    profile_function(profile, location->lines[line].function)->name),
				    0) == 0)
				return true;
	return false;
}

static bool any_has_name(const struct profile *profile, const uint32_t *ids, size_t depth,
			 const char *const *patterns, size_t count)
{
	for (size_t i = 0; i < depth; i++)
		if (has_name(profile, ids[i], patterns, count))
			return true;
	return false;
}

#define LIST(...) (const char *const[]){ __VA_ARGS__ }, ARRAY_SIZE(((const char *const[]){ __VA_ARGS__ }))

/* CPython's own code has one condition variable, which is the GIL's. */
static bool is_pythons(const struct profile *profile, uint32_t id)
{
	uint32_t mapping = profile_location(profile, id)->mapping;
	const char *file = mapping == PROFILE_NO_MAPPING
				   ? ""
				   : profile_string(profile, profile_mapping(profile, mapping)->file);

	return equals(file, "[python]") || starts_with(file, "python3") || starts_with(file, "libpython3");
}

static enum wait_kind classify_condition_wait(const struct profile *profile, const uint32_t *user,
					      size_t depth)
{
	size_t near = MIN(depth, JAVA_LOCATIONS_MAX);

	if (any_has_name(profile, user, near, java_locks, ARRAY_SIZE(java_locks)))
		return any_has_name(profile, user, near, LIST("ObjectMonitor::wait")) ? WAIT_IDLE : WAIT_LOCK;
	for (size_t i = 0; i + 1 < near; i++) {
		if (!has_name(profile, user[i], idle_waits, ARRAY_SIZE(idle_waits)))
			continue;
		if (is_pythons(profile, user[i + 1]))
			return WAIT_LOCK;
		if (has_name(profile, user[i + 1], LIST("libjvm.so+0x*")))
			return WAIT_UNKNOWN;
	}
	return WAIT_IDLE;
}

enum wait_kind locks_classify(const struct profile *profile, const uint32_t *kernel, size_t kernel_depth,
			      const uint32_t *user, size_t user_depth)
{
	size_t near = MIN(user_depth, USER_LOCATIONS_MAX);

	if (any_has_name(profile, kernel, kernel_depth, kernel_locks, ARRAY_SIZE(kernel_locks)))
		return WAIT_LOCK;
	/* A thread that was preempted inside a lock function is waiting for a CPU. */
	if (!any_has_name(profile, kernel, kernel_depth, LIST("*futex*wait*")))
		return WAIT_IDLE;
	if (any_has_name(profile, user, near, idle_waits, ARRAY_SIZE(idle_waits)))
		return classify_condition_wait(profile, user, user_depth);
	if (any_has_name(profile, user, near, user_locks, ARRAY_SIZE(user_locks)))
		return WAIT_LOCK;

	/* A stripped Rust program calls syscall() from nameless code, and a stripped static one has no names
	 * at all. */
	size_t caller = near && has_name(profile, user[0], LIST("syscall"));

	for (size_t i = caller; i < MIN(near, caller ? 2 : USER_LOCATIONS_MAX); i++)
		if (!has_name(profile, user[i], LIST("*+0x*", "\\[*\\]")))
			return WAIT_IDLE;
	return WAIT_UNKNOWN;
}
