#include "ptop/worker/sandbox.h"

#include <fcntl.h>
#include <seccomp.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "common/base.h"

#define ANY \
	0,  \
	{   \
	}
#define ONLY(argument, mask, value)                       \
	1,                                                \
	{                                                 \
		argument, SCMP_CMP_MASKED_EQ, mask, value \
	}

static const struct {
	int number;
	unsigned int condition_count;
	struct scmp_arg_cmp condition;
} allowed[] = {
	{ SCMP_SYS(recvmsg), ANY },
	{ SCMP_SYS(sendmsg), ANY },
	{ SCMP_SYS(poll), ANY },
	{ SCMP_SYS(ppoll), ANY },
	{ SCMP_SYS(pread64), ANY },
	{ SCMP_SYS(lseek), ANY },
	{ SCMP_SYS(fstat), ANY },
	{ SCMP_SYS(newfstatat), ONLY(3, AT_EMPTY_PATH, AT_EMPTY_PATH) }, /* how glibc does fstat */
	{ SCMP_SYS(fcntl), ONLY(1, UINT32_MAX, F_GETFD) },		 /* F_SETOWN could signal others */
	{ SCMP_SYS(close), ANY },
	{ SCMP_SYS(write), ONLY(0, UINT32_MAX, STDERR_FILENO) },
	{ SCMP_SYS(mmap), ONLY(2, PROT_EXEC, 0) },
	{ SCMP_SYS(mremap), ANY },
	{ SCMP_SYS(munmap), ANY },
	{ SCMP_SYS(madvise), ANY },
	{ SCMP_SYS(brk), ANY },
	{ SCMP_SYS(futex), ANY },
	{ SCMP_SYS(sysinfo), ANY }, /* qsort asks how much memory there is */
	{ SCMP_SYS(getrandom), ANY },
	{ SCMP_SYS(clock_gettime), ANY },
	{ SCMP_SYS(restart_syscall), ANY },
	{ SCMP_SYS(exit_group), ANY },
};

DEFINE_RELEASE(scmp_filter_ctx, seccomp_release)

static int limit_heap(void)
{
	struct rlimit heap;

	if (getrlimit(RLIMIT_DATA, &heap) < 0)
		return -errno;
	heap.rlim_cur = heap.rlim_max = MIN(heap.rlim_cur, SANDBOX_HEAP_MAX);
	return setrlimit(RLIMIT_DATA, &heap) < 0 ? -errno : 0;
}

int sandbox_enter(void)
{
	/* An error and not death, because libdw tries to open files unasked. */
	auto_release(seccomp_releasep) scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(EACCES));
	int result = filter ? limit_heap() : -ENOMEM;

	for (size_t i = 0; result == 0 && i < ARRAY_SIZE(allowed); i++)
		result = seccomp_rule_add_array(filter, SCMP_ACT_ALLOW, allowed[i].number,
						allowed[i].condition_count, &allowed[i].condition);
	/* This also sets no_new_privs. */
	return result ?: seccomp_load(filter);
}
