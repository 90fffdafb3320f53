#include "ptop/monitor/coverage.h"

#include <math.h>
#include <stdio.h>

#define ADVICE_MARGIN 1.5
/* However much the other lanes want, they leave the heap this part. */
#define HEAP_SHARE_MIN 0.25
/* A new process runs about this long, on average, before the heap lane finds it. */
#define UNPROBED_START_NS (50 * NS_PER_MS)
#define UNPROBED_SHARE_MAX 0.05
#define LOST_PERCENT_MAX 1

#define FROM(source) (1U << SOURCE_##source)

static const struct {
	uint32_t sources;
	enum lane_id lane; /* the one that limits its coverage, or LANE_COUNT */
} origins[AXIS_COUNT] = {
	[AXIS_CPU] = { FROM(CPU), LANE_COUNT },
	[AXIS_OFFCPU] = { FROM(WAIT), LANE_SWEEP },
	[AXIS_LOCK] = { FROM(WAIT), LANE_SWEEP },
	[AXIS_ALLOC] = { FROM(HEAP), LANE_HEAP },
	[AXIS_INUSE] = { FROM(HEAP), LANE_HEAP },
	[AXIS_SYSCALL] = { FROM(SYSCALL), LANE_SYSCALL },
	[AXIS_IO] = { FROM(SYSCALL), LANE_SYSCALL },
	[AXIS_FAULT] = { FROM(FAULT), LANE_FAULT },
	[AXIS_EVENT] = { FROM(EVENT) | FROM(SIGNAL) | FROM(SYSCALL), LANE_SYSCALL },
};

bool coverage_of_probe(const struct governor *governor, enum probe_id id, struct part_report *ret)
{
	const struct probe *probe = &governor->probes->all[id];
	const struct heap_lane *heap = &governor->heap;
	bool is_heap = (id == PROBE_HEAP_CALL || id == PROBE_HEAP_RETURN) && probe->program;
	const char *problem = probe->program ? "" : probe->problem.text;

	if (is_heap && id == PROBE_HEAP_RETURN && !governor->probes->all[PROBE_HEAP_CALL].program)
		problem = governor->probes->all[PROBE_HEAP_CALL].problem.text;
	else if (is_heap && heap->saw_jvm && !heap_lane_knows_java(heap))
		problem =
			"the JVM's allocator was not found: libjvm.so must be HotSpot 17 or later, and keep its symbol table";
	else if (is_heap && heap->saw_native_process && !heap->allocator_count)
		problem =
			"no allocator was found: a static program must keep its symbol table, and Go's heap is read from its runtime";
	*ret = (struct part_report){ .ok = !problem[0] };
	snprintf(ret->name, sizeof(ret->name), "%s", catalog[id].name);
	snprintf(ret->problem, sizeof(ret->problem), "%s", problem);
	return probe->is_wanted;
}

static void judge_probes(const struct governor *governor, struct axis_report *report)
{
	struct part_report part;
	bool has_any = false;

	for (int id = 0; id < PROBE_COUNT; id++) {
		bool is_vital = catalog[id].vital_to & AXIS_BIT(report->axis);

		if (!is_vital && !(catalog[id].part_of & AXIS_BIT(report->axis)))
			continue;
		coverage_of_probe(governor, id, &part);
		has_any |= part.ok;
		if (!part.ok)
			axis_degrade(report, is_vital ? AXIS_UNAVAILABLE : AXIS_PARTIAL,
				     "probe %s is missing: %s", part.name, part.problem);
	}
	if (!has_any)
		report->state = AXIS_UNAVAILABLE;
}

/* Following blocks probes the return and the free as well as the call. */
static double percent_to_follow_blocks(const struct governor *governor)
{
	const struct probes_bpf__bss *shared = governor->probes->shared;
	double call_ns = shared->gates[LANE_HEAP].hit_cost_ns, others = 0;

	for (size_t i = 0; i < governor->heap.allocator_count; i++)
		if (governor->heap.allocators[i].found.functions[0].is_stepped)
			call_ns = shared->stepped_cost_ns;
	for (size_t id = 0; id < LANE_COUNT; id++)
		others += id == LANE_HEAP ? 0 : governor->budget.demands[id];

	double own = governor->budget.demands[LANE_HEAP] *
		     (call_ns + shared->return_cost_ns + shared->stepped_cost_ns) / MAX(call_ns, 1);

	return ceil(100 * ADVICE_MARGIN * MIN(own + others, own / HEAP_SHARE_MIN) / governor->cores);
}

static void judge_inuse(const struct governor *governor, struct axis_report *report)
{
	const struct probes_bpf__bss *shared = governor->probes->shared;
	double percent = percent_to_follow_blocks(governor);

	if (governor->heap.why_not_following)
		axis_degrade(report, AXIS_UNAVAILABLE, "%s", governor->heap.why_not_following);
	if (shared->saw_operator_new)
		axis_degrade(
			report, AXIS_UNAVAILABLE,
			"the allocator has its own operator new, which may throw, so probing its return could kill the target");
	if (!governor->followed_blocks && percent > 100)
		axis_degrade(
			report, AXIS_UNAVAILABLE,
			"following every allocation and free would take a budget of about %.0f%%, which is more than --budget allows; a leak still shows in the fault axis and the RSS slope",
			percent);
	if (!governor->followed_blocks)
		axis_degrade(
			report, AXIS_UNAVAILABLE,
			"following every allocation and free does not fit the budget, and --budget %.0f would do; a leak still shows in the fault axis and the RSS slope",
			MIN(100, MAX(percent, ceil(200.0 * governor->request->budget_ppm / MILLION))));
	if (shared->unfollowed_blocks || shared->lost_samples[SOURCE_HEAP])
		axis_degrade(report, AXIS_UNAVAILABLE,
			     "some sampled blocks could not be followed until they were freed");
}

static void judge_lane(enum lane_id id, const struct lane_tally *lane, uint64_t duration_ns, size_t forks,
		       struct axis_report *report)
{
	const char *why_low = NULL;

	if (lane->was_interrupted || id == LANE_SWEEP)
		report->coverage_ppm = MILLION * MIN(lane->covered_ns / duration_ns, 1);
	if (lane->was_interrupted && !lane->bursts &&
	    report->coverage_ppm < MILLION * (1 - UNPROBED_SHARE_MAX))
		axis_degrade(
			report, AXIS_PARTIAL,
			"the window closed after the budget ran out and before the first burst; capture for longer or raise --budget");
	if (id == LANE_HEAP && lane->covered_ns > duration_ns / 2.0 &&
	    forks * UNPROBED_START_NS > UNPROBED_SHARE_MAX * duration_ns)
		axis_degrade(
			report, AXIS_PARTIAL,
			"the target starts many processes, and each runs for a moment before its allocator is probed");
	if (lane->crowded_bursts > lane->bursts / 4)
		why_low = "the target had to share its CPU during bursts";
	if (lane->stretched_bursts > lane->bursts / 4)
		why_low = "calls come many times as fast as a probe can take them";
	/* Shares still hold, so the axis stays complete. */
	if (why_low && report->state == AXIS_COMPLETE)
		snprintf(report->reason, sizeof(report->reason), "%s, so the totals are too low", why_low);
}

struct axis_report coverage_of_axis(const struct governor *governor, enum axis axis, uint64_t duration_ns,
				    size_t forks)
{
	struct axis_report report = { axis, AXIS_COMPLETE, .coverage_ppm = MILLION };
	enum lane_id lane = origins[axis].lane;

	for (int source = 0; source < SOURCE_COUNT; source++) {
		if (origins[axis].sources >> source & 1) {
			report.samples += governor->tally.taken[source];
			report.lost += governor->tally.lost[source];
		}
	}
	judge_probes(governor, &report);
	if (axis == AXIS_INUSE)
		judge_inuse(governor, &report);
	if (report.lost * 100 > (report.samples + report.lost) * LOST_PERCENT_MAX)
		axis_degrade(
			&report, AXIS_PARTIAL,
			"%.1f%% of samples were lost because ptop fell behind; lower --hz or give it more CPU",
			100.0 * report.lost / (report.samples + report.lost));
	if (lane < LANE_COUNT && governor->lanes[lane].state)
		judge_lane(lane, &governor->tally.lanes[lane], duration_ns, forks, &report);
	return report;
}
