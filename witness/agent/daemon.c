#include "witness/agent/daemon.h"

#include <malloc.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/stat.h>

#include "witness/agent/checkup.h"
#include "witness/agent/targets.h"
#include "witness/agent/uplink.h"
#include "witness/collector/ptop.h"
#include "witness/log.h"
#include "witness/notify.h"

#define LINGER_SEC 5
#define MMAP_THRESHOLD (128 * KIB)

struct daemon {
	int signal_fd;
	const char *list_path;
	char ptop_path[PATH_MAX];
	struct agent_settings settings;
	struct folder folder;
	struct continuous *continuous;

	struct identity identity;
	struct enrollment enrollment;
	struct courier *courier;
	struct runner *runner;
	struct admission admission;
	struct uplink link;
};

static int settle_process(struct daemon *daemon, struct error *error)
{
	sigset_t signals;

	enrollment_take_token(&daemon->enrollment);
	if (getuid() == 0 || geteuid() == 0)
		return error_set(
			error, -EPERM,
			"the agent will not run as root: ptop holds root to no target list, so a hub could "
			"have any process captured; run it as a user in the group witness");
	if (prctl(PR_SET_DUMPABLE, 0) < 0 || subprocess_prepare_parent() < 0)
		return error_set(error, -errno, "cannot give up privileges: %m");
	umask(S_IRWXG | S_IRWXO);
	/* Left to itself, malloc keeps what a capture needed, once for each thread. */
	mallopt(M_ARENA_MAX, 1);
	mallopt(M_MMAP_THRESHOLD, MMAP_THRESHOLD);
	if (sodium_init() < 0 || curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK)
		return error_set(error, -EIO, "cannot start libsodium and libcurl");

	sigemptyset(&signals);
	sigaddset(&signals, SIGHUP);
	sigaddset(&signals, SIGINT);
	sigaddset(&signals, SIGTERM);
	sigprocmask(SIG_BLOCK, &signals, NULL);
	signal(SIGPIPE, SIG_IGN);
	daemon->signal_fd = signalfd(-1, &signals, SFD_CLOEXEC);
	return daemon->signal_fd < 0 ? error_set(error, -errno, "cannot watch for signals: %m") : 0;
}

static int load_list(struct daemon *daemon, struct error *error)
{
	struct allowlist *list;
	int result = targets_load_trusted(daemon->list_path, &list, error);

	if (result < 0)
		return result;
	log_line("targets: %zu, from %s", list->entries.count, daemon->list_path);
	admission_set_list(&daemon->admission, list);
	return 0;
}

static int check_ptop(struct daemon *daemon, struct error *error)
{
	auto_release(checkup_release) struct checkup checkup = {};
	size_t attached = 0, requested = 0;
	struct error names = {};

	checkup_run_ptop(&checkup);
	vec_for_each(check, &checkup.checks) {
		if (check->grade != CHECK_OK)
			log_line("%s: %s: %s", check->grade == CHECK_FAILED ? "FAILED" : "warning",
				 check->name, check->detail.text);
		else if (check->is_probe)
			error_format(&names, "%s%s%s", names.text, attached++ ? ", " : "", check->name);
		requested += check->is_probe;
	}
	if (checkup.worst == CHECK_FAILED)
		return error_set(
			error, -EPERM,
			"ptop failed its self-check, so every capture would fail; mend what is marked FAILED");
	log_line("probes: %zu of %zu attach: %s", attached, requested, names.text);
	return ptop_locate(daemon->ptop_path, error);
}

static int prepare_for_hub(struct daemon *daemon, struct error *error)
{
	const struct agent_settings *settings = &daemon->settings;
	int result = identity_load(&daemon->identity, &daemon->folder, settings, error)
			     ?: enrollment_prepare(&daemon->enrollment, &daemon->identity, settings->api_url,
						   error);

	if (result < 0)
		return result;
	/* Captures record the name that was enrolled, even after the host's has changed. */
	setenv("RUNNER_INSTANCE_ID", daemon->identity.instance, true);
	return courier_start(settings->directory, settings->api_url, &daemon->courier, error);
}

static int start_link(struct daemon *daemon, struct error *error)
{
	struct admission *admission = &daemon->admission;

	daemon->link = (struct uplink){ daemon->settings.tunnel_url, &daemon->identity, &daemon->enrollment,
					admission, daemon->courier };
	admission->runner = daemon->runner;
	admission->ptop_path = daemon->ptop_path;
	admission->captures_per_hour = daemon->settings.captures_per_hour;
	return uplink_start(&daemon->link, error);
}

static int start_continuous(struct daemon *daemon, bool has_hub, struct error *error)
{
	const char *instance = has_hub ? daemon->identity.instance : daemon->settings.instance;
	const char *settings_path = getenv("RUNNER_CONFIG_FILE");
	struct continuous_host host = { daemon->ptop_path,
					daemon->list_path,
					settings_path && *settings_path ? settings_path : NULL,
					daemon->settings.directory,
					*instance ? instance : NULL,
					runner_capture_deploy,
					daemon->runner };

	return continuous_start(&host, &daemon->continuous, error);
}

static int start_work(struct daemon *daemon, struct error *error)
{
	bool has_hub = *daemon->settings.api_url;
	int result = has_hub ? prepare_for_hub(daemon, error) : 0;

	result = result
			 ?: runner_start(daemon->ptop_path, daemon->settings.directory, daemon->courier,
					 &daemon->runner, error);
	result = result ?: start_continuous(daemon, has_hub, error);
	if (result < 0)
		return result;
	if (continuous_has_work(daemon->continuous))
		notify_service_manager("READY=1");
	else if (!has_hub)
		return error_set(
			error, -EINVAL,
			"there is nothing to do: set RUNNER_ENROLL_URL to a hub, or have a target opt in to continuous mode");
	return has_hub ? start_link(daemon, error) : 0;
}

static int boot(struct daemon *daemon, struct error *error)
{
	int result = settle_process(daemon, error);

	if (result == 0)
		log_line("version " WITNESS_VERSION ", role: profiler, uid %u with no capabilities",
			 getuid());
	result = result ?: load_list(daemon, error);
	result = result ?: check_ptop(daemon, error);
	result = result ?: settings_read(&daemon->settings, error);
	result = result ?: folder_open(&daemon->folder, daemon->settings.directory, error);
	result = result ?: start_work(daemon, error);
	return result < 0 ? error_set(error, result, "refusing to start: %s", error->text) : 0;
}

static void reload(struct daemon *daemon)
{
	struct error error;

	if (load_list(daemon, &error) < 0)
		log_line(
			"keeping the old target list: %s; ptop reads that file itself, so it refuses captures until it is mended",
			error.text);
	else if (continuous_reload(daemon->continuous, &error) < 0)
		log_line("continuous mode keeps its old settings: %s", error.text);
}

static int on_refusal(struct daemon *daemon, struct error *error)
{
	thread_stop(&daemon->link.thread);
	notify_service_manager("STATUS=%s", daemon->link.refusal.text);
	if (!continuous_has_work(daemon->continuous))
		return error_set(error, -EKEYREJECTED, "%s", daemon->link.refusal.text);
	log_line("%s; going on without the hub", daemon->link.refusal.text);
	return 0;
}

static int serve(struct daemon *daemon, struct error *error)
{
	for (;;) {
		struct pollfd fds[] = { { daemon->signal_fd, POLLIN },
					{ daemon->link.thread.stop_fd, POLLIN } };
		struct signalfd_siginfo signal;

		if (poll(fds, ARRAY_SIZE(fds), -1) <= 0)
			continue;
		if (fds[1].revents && on_refusal(daemon, error) < 0)
			return -EKEYREJECTED;
		if (!fds[0].revents || read(daemon->signal_fd, &signal, sizeof(signal)) < 0)
			continue;
		if (signal.ssi_signo != SIGHUP) {
			log_line("stopping on SIG%s", sigabbrev_np(signal.ssi_signo));
			return 0;
		}
		reload(daemon);
	}
}

/* The tunnel outlasts the capture, so that the hub hears how it ended. */
static void shut_down(struct daemon *daemon)
{
	notify_service_manager("STOPPING=1");
	runner_stop(daemon->runner);
	continuous_stop(daemon->continuous);
	if (daemon->courier)
		courier_linger(daemon->courier, LINGER_SEC);
	thread_stop(&daemon->link.thread);
	runner_free(daemon->runner);
	courier_stop(daemon->courier);
	admission_set_list(&daemon->admission, NULL);
	enrollment_release(&daemon->enrollment);
	folder_close(&daemon->folder);
	close_fd(&daemon->signal_fd);
}

int daemon_run(struct error *error)
{
	struct daemon daemon = { .signal_fd = -1,
				 .list_path = targets_chosen_path() ?: ALLOWLIST_DEFAULT_PATH,
				 .folder = FOLDER_UNSET,
				 .admission.mutex = PTHREAD_MUTEX_INITIALIZER,
				 .link.thread.stop_fd = -1 };
	int result = boot(&daemon, error) ?: serve(&daemon, error);

	shut_down(&daemon);
	return result;
}
