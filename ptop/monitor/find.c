#include "ptop/monitor/find.h"

#include "ptop/monitor/selfcheck.h"
#include "ptop/monitor/target.h"

int find_run(const struct capture_request *request, struct error *error)
{
	auto_release(target_free) struct target target = TARGET_UNRESOLVED;

	/* Without its capabilities, ptop would find nothing and take that for absence. */
	if (selfcheck_require(error) < 0)
		return -EPERM;

	int result = target_resolve(&target, request, error);

	if (result < 0 && result != -ESRCH)
		return result;
	target.report.process_count = target.processes.count;
	if ((result == 0 && protocol_send(PROTOCOL_FD, FRAME_TARGET, &target.report) < 0) ||
	    protocol_send(PROTOCOL_FD, FRAME_END, &(struct window_report){}) < 0)
		return error_set(error, -EPIPE, "witness has stopped reading from ptop");
	return 0;
}
