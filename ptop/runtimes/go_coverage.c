#include "ptop/runtimes/go_coverage.h"

#define READ_SHARE_MIN 0.95
#define JUDGED_SHARE_MIN 0.5

static void explain_problem(const struct go_process *process, int problem, struct axis_report *report)
{
	if (problem == -EACCES)
		axis_degrade(
			report, AXIS_UNAVAILABLE,
			"Go keeps these records in its own memory, which ptop cannot open (%s); a security module must let ptop trace the target (for AppArmor, in /etc/apparmor.d/local/witness-ptop)",
			strerror(process->open_error));
	else if (problem == -E2BIG)
		axis_degrade(report, AXIS_UNAVAILABLE, "the Go runtime has records of more than %d stacks",
			     GO_BUCKETS_MAX);
	else if (problem == -EMFILE)
		axis_degrade(report, AXIS_UNAVAILABLE, "too many Go processes ran at once to read them all");
	else if (problem && problem != -ESRCH)
		axis_degrade(report, AXIS_UNAVAILABLE,
			     "the Go runtime's records are not laid out as in any release that ptop knows");
}

/* Lowers the state to unavailable when this process gave nothing. */
static void judge_process(const struct go_process *process, const struct go_list *list,
			  struct axis_report *report)
{
	explain_problem(process, list->problem, report);
	if (!list->read_ns)
		axis_degrade(report, AXIS_UNAVAILABLE,
			     "a Go process exited before its records could be read");
	if (!list->rate && !list->rate_changed)
		axis_degrade(
			report, AXIS_UNAVAILABLE, "%s",
			report->axis == AXIS_LOCK
				? "goroutines wait for a lock without parking a thread, and the Go program keeps no record of it; call runtime.SetMutexProfileFraction(100) in it"
				: "memory profiling is off in the Go program; import net/http/pprof or call pprof.Lookup, so that the linker keeps it, and do not set runtime.MemProfileRate to 0");
	if (report->axis == AXIS_INUSE && !list->rate)
		axis_degrade(report, AXIS_UNAVAILABLE,
			     "the Go program switched memory profiling off during the window");
	if (report->axis == AXIS_INUSE && process->sampled_bytes && !process->judged_bytes)
		axis_degrade(
			report, AXIS_UNAVAILABLE,
			"Go published no garbage collection of the window's blocks, so a leak cannot be told from garbage; capture for longer");
	if (list->rate_changed)
		axis_degrade(report, AXIS_PARTIAL,
			     "the Go program changed its sampling rate during the window");
	if (report->axis == AXIS_INUSE && process->judged_bytes < JUDGED_SHARE_MIN * process->sampled_bytes)
		axis_degrade(
			report, AXIS_PARTIAL,
			"Go's last published garbage collection saw only %.0f%% of the window's bytes; capture for longer",
			100 * process->judged_bytes / process->sampled_bytes);
}

/* Returns false when no Go process ran in the window. */
static bool judge_all(const struct go_records *go, struct axis_report *report)
{
	double lived_ns = 0, read_ns = 0, covered_ns = 0;
	bool has_any = false, has_data = false;

	vec_for_each(process, &go->processes) {
		const struct go_list *list = &process->lists[report->axis == AXIS_LOCK ? GO_MUTEX : GO_HEAP];
		uint64_t start_ns = MAX(process->started_ns, go->opened_ns);
		uint64_t end_ns = MIN(process->ended_ns ?: UINT64_MAX, go->closed_ns);
		struct axis_report own = { report->axis };

		if (end_ns <= start_ns)
			continue;
		judge_process(process, list, &own);
		axis_degrade(report, MIN(own.state, AXIS_PARTIAL), "%s", own.reason);
		has_any = true;
		lived_ns += end_ns - start_ns;
		if (own.state == AXIS_UNAVAILABLE)
			continue;

		double span_ns = MIN(MAX(list->read_ns, start_ns), end_ns) - start_ns;
		bool by_collection = report->axis == AXIS_INUSE && process->sampled_bytes;

		has_data = true;
		read_ns += span_ns;
		covered_ns += span_ns *
			      (by_collection ? MIN(process->judged_bytes / process->sampled_bytes, 1) : 1);
	}
	if (read_ns < READ_SHARE_MIN * lived_ns)
		axis_degrade(
			report, AXIS_PARTIAL,
			"a Go process's records vanish when it exits, and the last %.0f%% of its time came after they were read",
			100 * (1 - read_ns / lived_ns));
	report->state = has_data ? report->state : AXIS_UNAVAILABLE;
	report->coverage_ppm = has_any ? MILLION * (covered_ns / lived_ns) : 0;
	return has_any;
}

/* Either side may have nothing to give, and the other then stands alone. */
static void merge(struct axis_report *probed, const struct axis_report *recorded)
{
	struct axis_report merged = *recorded;

	if (probed->state == AXIS_UNAVAILABLE) {
		axis_degrade(&merged, AXIS_PARTIAL, "the processes that are not Go are left out: %s",
			     probed->reason);
		*probed = merged;
	} else if (recorded->state == AXIS_UNAVAILABLE) {
		probed->state = AXIS_COMPLETE;
		axis_degrade(probed, AXIS_PARTIAL, "the Go processes are left out: %s", recorded->reason);
	} else {
		axis_degrade(probed, recorded->state, "%s", recorded->reason);
		probed->coverage_ppm = MIN(probed->coverage_ppm, recorded->coverage_ppm);
	}
}

void go_coverage_judge(const struct go_records *go, struct axis_report reports[AXIS_COUNT])
{
	struct ledger *ledger = go->reader.ledger;
	bool has_native = false;

	vec_for_each(is_native, &go->is_native)
		has_native |= *is_native;
	for (int axis = 0; axis < AXIS_COUNT; axis++) {
		struct axis_report recorded = { axis };

		if (!(ledger->axes & RUNTIME_AXES & AXIS_BIT(axis)) || !judge_all(go, &recorded))
			continue;
		if (!has_native || reports[axis].state == AXIS_UNAVAILABLE)
			ledger->runtime_only_axes |= AXIS_BIT(axis);
		if (has_native)
			merge(&reports[axis], &recorded);
		else
			reports[axis] = recorded;
	}
}
