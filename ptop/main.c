/* ptop, the collector. witness runs it once for each capture, and for long in continuous mode; see
 * docs/security.md. */
#include <stdio.h>

#include "ptop/monitor/capture.h"
#include "ptop/monitor/find.h"
#include "ptop/monitor/privilege.h"
#include "ptop/monitor/selfcheck.h"
#include "ptop/monitor/startup.h"
#include "ptop/monitor/watch.h"
#include "ptop/worker/worker.h"

#define EXIT_USAGE 2
/* The failure may well be that witness has stopped reading. */
#define LAST_WORDS_SEC 1

static int serve(struct child *worker, struct error *error)
{
	union frame request;
	int type = child_start(worker, worker_main, error);

	if (type < 0)
		return type;
	type = protocol_receive(PROTOCOL_FD,
				WIRE_BIT(FRAME_CAPTURE) | WIRE_BIT(FRAME_CHECK) | WIRE_BIT(FRAME_FIND) |
					WIRE_BIT(FRAME_WATCH),
				&request);
	if (type == -EPROTONOSUPPORT)
		return error_set(error, type,
				 "witness and ptop are from different releases: install them together");
	if (type < 0)
		return error_set(error, type, "ptop cannot read the request: %s", strerror(-type));
	if (type == FRAME_CHECK)
		return selfcheck_run(worker, error);
	if (type == FRAME_FIND)
		return find_run(&request.capture, error);
	if (type == FRAME_WATCH)
		return watch_run(&request.watch, worker, error);
	return capture_run(&request.capture, worker, error);
}

int main(int argc, char **argv)
{
	struct child worker = CHILD_UNSTARTED;
	struct error error;

	(void)argv;
	if (privilege_settle() < 0 || startup_inherit_nothing() < 0)
		return EXIT_FAILURE;
	if (argc != 1 || startup_adopt_caller() < 0) {
		fputs("ptop is the collector that witness starts. Try 'witness capture --help'.\n", stderr);
		return EXIT_USAGE;
	}

	int result = serve(&worker, &error);

	child_stop(&worker);
	if (result >= 0)
		return EXIT_SUCCESS;
	startup_bound_socket(PROTOCOL_FD, LAST_WORDS_SEC);
	protocol_send(PROTOCOL_FD, FRAME_FAILED, &error);
	return worker.fatal_signal ? PTOP_EXIT_WORKER_SIGNAL + worker.fatal_signal : EXIT_FAILURE;
}
