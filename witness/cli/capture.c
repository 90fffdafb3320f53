#include <signal.h>
#include <sys/signalfd.h>

#include "witness/agent/delivery.h"
#include "witness/agent/targets.h"
#include "witness/cli/callers.h"
#include "witness/cli/capture_options.h"
#include "witness/cli/cli.h"
#include "witness/cli/progress.h"
#include "witness/collector/ptop.h"
#include "witness/diff/diff.h"
#include "witness/formats/directory.h"
#include "witness/formats/summary.h"

#define SUMMARY_ROWS 15

static int open_sinks(const struct capture_options *options, struct sinks *sinks, struct error *error)
{
	char state_dir[PATH_MAX];
	int result = options->out_dir ? directory_check_writable(options->out_dir, error) : 0;

	sinks->out_dir = options->out_dir;
	if (result < 0 || !*options->job.labels.version)
		return result;
	return history_choose_directory(options->state_dir, state_dir, error)
		       ?: history_open(state_dir, &sinks->history, error);
}

static void close_sinks(struct sinks *sinks)
{
	history_close(sinks->history);
	remote_free(sinks->push);
}

/* Until the capture is safe, an interrupt is a message, and a closed pipe is only a failed write. */
static int hold_signals(int *ret_stop_fd, struct error *error)
{
	sigset_t signals;

	sigemptyset(&signals);
	sigaddset(&signals, SIGINT);
	sigaddset(&signals, SIGTERM);
	*ret_stop_fd = signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
	if (*ret_stop_fd < 0)
		return error_set(error, -errno, "cannot watch for signals: %m");
	sigaddset(&signals, SIGPIPE);
	sigprocmask(SIG_BLOCK, &signals, NULL);
	return 0;
}

static void release_signals(int stop_fd)
{
	struct signalfd_siginfo stale;
	sigset_t none;

	while (read(stop_fd, &stale, sizeof(stale)) > 0)
		continue;
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
}

static int collect(struct capture_options *options, struct collected *ret, struct error *error)
{
	struct collector_job job = options->job;
	struct progress progress;

	job.keep_stdout_free = options->json;
	job.patience_ms = COLLECTOR_PATIENCE_MS;
	job.observer = progress_start(&progress, &job.request);

	int result = collector_run(&job, ret, error);

	progress_erase(&progress);
	return result;
}

static int print_result(const struct capture_options *options, const struct capture *capture,
			const json_t *result, struct error *error)
{
	const json_t *diff = json_object_get(result, "diff");

	if (options->json) {
		cli_print_json(result);
		return 0;
	}
	if (!json_is_object(diff))
		return callers_print_report(capture, NULL, NULL, SUMMARY_ROWS, stdout, error);
	diff_print_text(diff, stdout);
	summary_print_missing(capture, stdout);
	return 0;
}

static int conclude(const struct capture_options *options, const struct collected *collected,
		    const struct delivery *delivery)
{
	const json_t *diff = json_object_get(delivery->result, "diff");
	const char *version = options->job.labels.version;
	struct error error;
	int status = STATUS_DONE;

	if (delivery->result && print_result(options, collected->capture, delivery->result, &error) < 0)
		status = cli_fail(&error);
	fflush(stdout);
	for (size_t i = 0; i < delivery->failure_count; i++)
		status = cli_fail(&delivery->failures[i]);
	if (*collected->flaw.text && !*version)
		log_line("%s; what was measured is kept", collected->flaw.text);
	if (status != STATUS_DONE)
		return status;
	if (*version && !json_is_object(diff))
		log_line("stored as version %s; there is no prior version to compare with", version);
	return options->fail_on_regression && diff_is_regression(diff) ? STATUS_REGRESSION : STATUS_DONE;
}

static int run(int argc, char **argv)
{
	auto_release(close_sinks) struct sinks sinks = {};
	auto_release(delivery_release) struct delivery delivery = {};
	struct capture_options options;
	struct collected collected;
	char ptop_path[PATH_MAX];
	struct error error;

	if (subprocess_prepare_parent() < 0)
		return STATUS_FAILED;
	if (capture_options_parse(argc, argv, &options) != 0)
		return STATUS_USAGE;
	if (options.push_url && push_open(options.push_url, &sinks.push, &error) < 0)
		return cli_bad_usage("--push: %s", error.text);
	options.job.ptop_path = ptop_path;
	if (targets_apply(&options.job.request, &error) < 0 || ptop_locate(ptop_path, &error) < 0 ||
	    open_sinks(&options, &sinks, &error) < 0 || hold_signals(&options.job.stop_fd, &error) < 0)
		return cli_fail(&error);

	auto_close int stop_fd = options.job.stop_fd;

	if (collect(&options, &collected, &error) < 0)
		return cli_fail(&error);
	delivery_run(&delivery, &sinks, &collected, stop_fd);
	release_signals(stop_fd);

	int status = conclude(&options, &collected, &delivery);

	capture_free(collected.capture);
	return status;
}

const struct subcommand capture_subcommand = {
	.name = "capture",
	.summary = "measure a process or a command, and compare it with the prior version",
	.help = "usage: witness capture (--pid PID | --workload NAME | -- COMMAND...) [OPTION]...\n\n"
		"  --duration SEC        the length of the window (60; for a command, its whole life)\n"
		"  --warmup SEC          wait this long before the window (5; not for a command)\n"
		"  --hz N                samples a second for each running thread (97)\n"
		"  --axes A,B            what to measure (all): cpu, offcpu, lock, alloc, inuse, syscall, io,\n"
		"                        fault, event\n"
		"  --budget PERCENT      the most that measuring may cost, of the target's CPU time or of one\n"
		"                        core if that is more (1)\n"
		"  --out DIR             write capture.json and a pprof file for each axis\n"
		"  --version V           enter it in the history, and compare it with the prior version\n"
		"  --env E               versions are compared within one environment\n"
		"  --kind head|replicate a replicate repeats a version against the same baseline (head)\n"
		"  --state-dir DIR       where the history is (RUNNER_IDENTITY_DIR, else ~/.local/state/witness)\n"
		"  --push URL            post the JSON result, with WITNESS_TOKEN as the bearer token\n"
		"  --json                print the result as JSON\n"
		"  --fail-on-regression  exit with status 3 when the verdict is 'regressed'\n\n"
		"Ctrl-C closes the window early and keeps what was measured.\n\n"
		"  witness capture --workload checkout-api --version 1.4.2 --env prod\n"
		"  witness capture --out build-profile -- make -j4\n",
	.run = run,
};
