#include "ptop/worker/locks.h"
#include "tests/unit/unit.h"

#define DEPTH_MAX 16

/* Names are leaf first, with semicolons between them. */
static size_t add_stack(struct profile *profile, const char *names, uint32_t *locations)
{
	size_t depth = 0;

	for (size_t length; *names; names += length + (names[length] == ';')) {
		length = strcspn(names, ";");
		locations[depth++] = profile_add_named_location(profile, PROFILE_NO_MAPPING, names, length);
	}
	return depth;
}

static enum wait_kind classify(const char *kernel_names, const char *user_names)
{
	auto_profile struct profile *profile = NULL;
	uint32_t kernel[DEPTH_MAX], user[DEPTH_MAX];

	ck_assert_int_eq(profile_new(&profile), 0);

	size_t kernel_depth = add_stack(profile, kernel_names, kernel),
	       user_depth = add_stack(profile, user_names, user);

	return locks_classify(profile, kernel, kernel_depth, user, user_depth);
}

#define FUTEX "futex_wait_queue;futex_wait;do_futex"

START_TEST(a_futex_under_a_lock_function_is_contention)
{
	ck_assert_int_eq(classify(FUTEX, "libc.so.6+0x860b0;pthread_mutex_lock;main"), WAIT_LOCK);
	ck_assert_int_eq(classify(FUTEX, "pthread_rwlock_wrlock;main"), WAIT_LOCK);
	ck_assert_int_eq(classify(FUTEX, "syscall;std::sys::sync::mutex::futex::Mutex::lock_contended"),
			 WAIT_LOCK);
	ck_assert_int_eq(classify("locks_lock_inode_wait;__do_sys_flock", "flock;main"), WAIT_LOCK);
}
END_TEST

START_TEST(other_waits_are_idle)
{
	ck_assert_int_eq(classify(FUTEX, "libc.so.6+0x85d80;pthread_cond_wait;worker"), WAIT_IDLE);
	ck_assert_int_eq(classify(FUTEX, "__lll_lock_wait;__pthread_mutex_cond_lock;pthread_cond_timedwait"),
			 WAIT_IDLE);
	ck_assert_int_eq(classify(FUTEX, "libc.so.6+0x85d80;libc.so.6+0x8ac00;main"), WAIT_IDLE);
	ck_assert_int_eq(classify("irqentry_exit", "pthread_mutex_lock;main"), WAIT_IDLE);
}
END_TEST

START_TEST(a_futex_in_nameless_code_is_not_guessed_at)
{
	ck_assert_int_eq(classify(FUTEX, "syscall;server+0x1200;server+0x1900;start_thread"), WAIT_UNKNOWN);
	ck_assert_int_eq(classify(FUTEX, "server+0x1200;server+0x1900"), WAIT_UNKNOWN);
	ck_assert_int_eq(classify(FUTEX, "syscall;std::thread::park;server+0x1900"), WAIT_IDLE);
}
END_TEST

#define JUC "java/util/concurrent/locks/"
#define PARKED                                                                                            \
	"libc.so.6+0x85d80;pthread_cond_wait;Parker::park;Unsafe_Park;jdk/internal/misc/Unsafe.park;" JUC \
	"LockSupport.park;" JUC "AbstractQueuedSynchronizer.acquire;"

START_TEST(a_parked_java_thread_is_told_by_what_parked_it)
{
	ck_assert_int_eq(classify(FUTEX, "pthread_cond_wait;ObjectMonitor::EnterI;ObjectMonitor::enter"),
			 WAIT_LOCK);
	ck_assert_int_eq(classify(FUTEX, "pthread_cond_wait;ObjectMonitor::enter;ObjectMonitor::wait"),
			 WAIT_IDLE);
	ck_assert_int_eq(classify(FUTEX, PARKED JUC "ReentrantLock$Sync.lock;" JUC "ReentrantLock.lock"),
			 WAIT_LOCK);
	ck_assert_int_eq(classify(FUTEX, PARKED JUC "AbstractQueuedSynchronizer$ConditionObject.await"),
			 WAIT_IDLE);
	ck_assert_int_eq(classify(FUTEX, "pthread_cond_wait;libjvm.so+0xc36f00;libjvm.so+0xc081d0"),
			 WAIT_UNKNOWN);
}
END_TEST

UNIT_TESTS("locks", a_futex_under_a_lock_function_is_contention, other_waits_are_idle,
	   a_futex_in_nameless_code_is_not_guessed_at, a_parked_java_thread_is_told_by_what_parked_it)
