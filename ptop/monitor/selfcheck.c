#include "ptop/monitor/selfcheck.h"

#include <stdio.h>

#include "common/text.h"
#include "ptop/monitor/apparmor.h"
#include "ptop/monitor/coverage.h"
#include "ptop/monitor/events.h"
#include "ptop/monitor/privilege.h"

static int check_btf(struct error *error)
{
	if (access("/sys/kernel/btf/vmlinux", F_OK) == 0)
		return 0;
	return error_set(
		error, -ENOENT,
		"the kernel's BTF is missing, so no probe can load: mount sysfs, and use a kernel built with CONFIG_DEBUG_INFO_BTF");
}

static int check_proc(struct error *error)
{
	char link[16] = "";
	int64_t pid;

	if (readlink("/proc/self", link, sizeof(link) - 1) > 0 &&
	    text_to_integer(link, 1, INT32_MAX, &pid) == 0 && pid == getpid())
		return 0;
	return error_set(
		error, -ENOENT,
		"/proc is not of this PID namespace, so no process can be found: mount a new proc there");
}

static const struct {
	const char *name;
	int (*check)(struct error *error);
} features[] = {
	{ "kernel BTF", check_btf },
	{ "/proc", check_proc },
};

int selfcheck_require(struct error *error)
{
	int result = 0;

	for (size_t i = 0; result == 0 && i < PRIVILEGE_COUNT; i++)
		result = privilege_check(i, error);
	for (size_t i = 0; result == 0 && i < ARRAY_SIZE(features); i++)
		result = features[i].check(error);
	return result;
}

/* Returns whether the part is sound. A failure to send shows when END is sent. */
static bool report(const char *name, int result, const struct error *problem)
{
	struct part_report part = { .ok = result >= 0 };

	snprintf(part.name, sizeof(part.name), "%s", name);
	snprintf(part.problem, sizeof(part.problem), "%s", part.ok ? "" : problem->text);
	protocol_send(PROTOCOL_FD, FRAME_CHECKED, &part);
	return part.ok;
}

static void try_probes(struct child *worker)
{
	static const struct capture_request trial = {
		.hz = 1, .duration_ms = 1, .axes = AXIS_ALL, .budget_ppm = 1
	};
	auto_release(probes_freep) struct probes *probes = NULL;
	auto_release(governor_free) struct governor governor = {};
	struct events *events = NULL;
	struct part_report part;
	struct error problem;

	if (!report("BPF", probes_load(trial.axes, trial.hz, &probes, &problem), &problem))
		return;
	report("worker sandbox",
	       child_give_ring(worker, probes_sample_ring(probes),
			       &(struct ring_settings){ .batch_ms = 1000 }, &problem),
	       &problem);
	report("perf events", events_open(probes, &events, &problem), &problem);
	events_free(events);
	governor_prepare(&governor, probes, &trial);
	for (int id = 0; id < PROBE_COUNT; id++)
		if (coverage_of_probe(&governor, id, &part))
			protocol_send(PROTOCOL_FD, FRAME_PROBE, &part);
}

int selfcheck_run(struct child *worker, struct error *error)
{
	struct error problem;
	bool ready = true;

	for (size_t i = 0; i < PRIVILEGE_COUNT; i++)
		ready &= report(privilege_name(i), privilege_check(i, &problem), &problem);
	for (size_t i = 0; i < ARRAY_SIZE(features); i++)
		ready &= report(features[i].name, features[i].check(&problem), &problem);
	/* Otherwise they would only fail for the reasons already given. */
	if (ready && apparmor_confines_ptop())
		report("AppArmor", apparmor_check_host(&problem), &problem);
	if (ready)
		try_probes(worker);
	if (protocol_send(PROTOCOL_FD, FRAME_END, &(struct window_report){}) < 0)
		return error_set(error, -EPIPE, "witness has stopped reading from ptop");
	return 0;
}
