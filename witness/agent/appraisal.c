#include "witness/agent/appraisal.h"

#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "witness/agent/comparison.h"
#include "witness/collector/oom.h"
#include "witness/collector/subprocess.h"
#include "witness/tunnel/bundle.h"

#define APPRAISAL_SEC 120
#define HEAP_MAX (2048 * MIB)
#define REPORT_FD 3

/* The child's report: this, then the bundle. */
struct report_head {
	int result;
	struct error words;
};

/* The process ends here, so nothing is freed. */
static int compare(struct reader spooled, struct reader given, struct buffer *out, struct error *words)
{
	struct baseline baseline = {};
	struct result result = {};
	struct error room;
	int code = bundle_read_result(spooled.at, reader_left(&spooled), &result, words);

	code = code ?: bundle_read_baseline(given.at, reader_left(&given), &baseline, words);
	code = code ?: comparison_complete(&baseline, result.capture, words);
	if (code < 0)
		return code;
	result.entry = baseline.entry;
	error_format(words, "%s", comparison_headline(&result.entry, &room));
	return bundle_write_result(&result, out) < 0 ? error_set(words, -ENOMEM, "out of memory") : 0;
}

static _Noreturn void be_child(struct reader result, struct reader baseline, int report_fd)
{
	struct report_head head = {};
	struct buffer out = {};

	subprocess_volunteer_for_oom();
	setrlimit(RLIMIT_DATA, &(struct rlimit){ HEAP_MAX, HEAP_MAX });
	/* Were the agent to die, a tunnel held open here would hide that from the hub. */
	if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || dup2(report_fd, REPORT_FD) < 0 ||
	    close_range(REPORT_FD + 1, ~0U, 0) < 0)
		_exit(EXIT_FAILURE);
	head.result = compare(result, baseline, &out, &head.words);
	_exit(write(REPORT_FD, &head, sizeof(head)) != sizeof(head) ||
	      write(REPORT_FD, out.items, out.count) != (ssize_t)out.count);
}

static int await_child(struct subprocess *child, const struct oom_watch *oom, int stop_fd,
		       struct error *error)
{
	struct pollfd fds[] = { { child->pidfd, POLLIN }, { stop_fd, POLLIN } };
	int result = poll_until(fds, ARRAY_SIZE(fds), clock_ns(CLOCK_MONOTONIC) + APPRAISAL_SEC * NS_PER_SEC);

	subprocess_reap(child);
	if (result < 0)
		return error_set(error, result, "the comparison took over %d s", APPRAISAL_SEC);
	if (!fds[0].revents)
		return error_set(error, -ECANCELED, "interrupted");
	if (child->status == 0)
		return 0;
	return oom_watch_explain(oom, "the comparison", error)
		       ? -ENOMEM
		       : error_set(error, -EIO, "the comparison %s", subprocess_fate(child));
}

static int read_report(int fd, struct buffer *out, struct error *words)
{
	struct report_head head;

	if (lseek(fd, 0, SEEK_SET) < 0 || read(fd, &head, sizeof(head)) != sizeof(head) ||
	    buffer_read_fd(out, fd, BUNDLE_RESULT_MAX) < 0)
		return error_set(words, -EFBIG, "the result with its diff is over %zu MiB",
				 BUNDLE_RESULT_MAX / MIB);
	error_format(words, "%.*s", ERROR_TEXT_MAX - 1, head.words.text);
	return head.result < 0 ? -EBADMSG : 0;
}

int appraisal_run(struct reader result, struct reader baseline, int stop_fd, struct buffer *out,
		  struct error *words)
{
	auto_close int report_fd = memfd_create("appraisal", MFD_CLOEXEC);
	struct subprocess child;
	struct oom_watch oom;

	oom_watch_start(&oom, "");

	pid_t pid = report_fd < 0 ? -1 : fork();

	if (pid == 0)
		be_child(result, baseline, report_fd);

	int code = pid < 0 ? -errno : subprocess_adopt(&child, pid);

	if (code < 0)
		return error_set(words, code, "cannot start the comparison: %s", strerror(-code));
	return await_child(&child, &oom, stop_fd, words) ?: read_report(report_fd, out, words);
}
