#include "ptop/monitor/governor.h"

#include <linux/perf_event.h>
#include <stdatomic.h>

/* No meter sees the timer's interrupt itself, or what a probe evicts from the target's caches. */
#define TIMER_INTERRUPT_NS 5000
#define METERED_SHARE 0.75
/* What the lanes keep even when a high --hz has used the budget up. */
#define POOL_FLOOR 0.4
#define HORIZON_MAX_NS (20 * NS_PER_SEC)
#define COMMAND_HORIZON_NS (4 * NS_PER_SEC)
#define SNAPSHOTS_PER_PERCENT 150
#define SNAPSHOT_QUOTA_MIN 32
#define SNAPSHOT_QUOTA_MAX 4096

/* In the order of preparing: the syscall tracepoint would upset the two before it, and the heap's are
 * dearest. */
static const struct {
	enum lane_id id;
	enum probe_id probe;
} lane_probes[LANE_COUNT] = {
	{ LANE_SWEEP, PROBE_SWEEP },	 { LANE_FAULT, PROBE_PAGE_FAULT }, { LANE_SIGNAL, PROBE_SIGNAL },
	{ LANE_SYSCALL, PROBE_SYSCALL }, { LANE_HEAP, PROBE_HEAP_CALL },
};

static double budget_fraction(const struct governor *governor)
{
	return (double)governor->request->budget_ppm / MILLION;
}

static int prepare_lane(struct governor *governor, struct lane *lane)
{
	if (lane->id == LANE_SWEEP)
		return sweeper_prepare(lane, &governor->sweeper, governor->request->hz);
	if (lane->id == LANE_HEAP)
		return heap_lane_prepare(lane, &governor->heap);
	return kernel_lane_prepare(lane, &governor->kernel_lanes[lane->id]);
}

static void claim_sockets(struct probes *probes, pid_t pid, struct bpf_link **link)
{
	int result = *link ? 0 : probes_attach_iterator(probes, PROBE_OPEN_SOCKETS, pid, link);

	if (result == 0 && (result = probes_run_iterator(*link)) < 0)
		probes_fail(probes, PROBE_OPEN_SOCKETS, "run", result);
}

void governor_claim_sockets(struct governor *governor)
{
	claim_sockets(governor->probes, 0, &governor->socket_finder);
}

void governor_prepare(struct governor *governor, struct probes *probes, const struct capture_request *request)
{
	governor->probes = probes;
	governor->request = request;
	governor->cores = 1;
	governor->budget.pool = budget_fraction(governor) * METERED_SHARE;
	/* Nobody knows how long a command will run. */
	governor->budget.horizon_ns =
		MIN(request->duration_ms * NS_PER_MS / 2,
		    request->target_kind == TARGET_COMMAND ? COMMAND_HORIZON_NS : HORIZON_MAX_NS);
	sem_init(&governor->budget.stop, 0, 0);
	counters_open(&governor->timers, probes, PROBE_CPU_CLOCK, PERF_COUNT_SW_CPU_CLOCK,
		      NS_PER_SEC / request->hz);
	claim_sockets(probes, probes_only_member(probes), &(struct bpf_link *){ NULL });
	for (size_t i = 0; i < LANE_COUNT; i++) {
		struct lane *lane = &governor->lanes[lane_probes[i].id];

		*lane = (struct lane){ lane_probes[i].id, lane_probes[i].probe, probes, &governor->budget };
		if (probes->all[lane->probe].program && prepare_lane(governor, lane) < 0)
			lane->state = NULL;
	}
}

static struct reckoning reckon(const struct governor *governor)
{
	const struct probes_bpf__bss *shared = governor->probes->shared;
	uint64_t ticks =
		shared->taken_samples[SOURCE_CPU] + shared->lost_samples[SOURCE_CPU] + shared->foreign_ticks;
	/* The lanes account for their own threads. */
	uint64_t own_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) + clock_ns(governor->worker_clock);
	struct reckoning now = { clock_ns(CLOCK_MONOTONIC), own_ns + shared->snapshot_cost_ns +
								    shared->steady_cost_ns +
								    ticks * TIMER_INTERRUPT_NS };

	memcpy(now.taken, shared->taken_samples, sizeof(now.taken));
	memcpy(now.lost, shared->lost_samples, sizeof(now.lost));
	return now;
}

void governor_start(struct governor *governor, pid_t worker)
{
	struct probes_bpf__bss *shared = governor->probes->shared;

	clock_getcpuclockid(worker, &governor->worker_clock);
	governor->followed_blocks = shared->following_blocks;
	governor->budget.end_ns = clock_ns(CLOCK_MONOTONIC) + governor->request->duration_ms * NS_PER_MS;
	shared->snapshot_quota =
		MIN(MAX(budget_fraction(governor) * 100 * SNAPSHOTS_PER_PERCENT, SNAPSHOT_QUOTA_MIN),
		    SNAPSHOT_QUOTA_MAX);
	counters_switch(&governor->timers, true);
	for (size_t id = 0; id < LANE_COUNT; id++) {
		struct lane *lane = &governor->lanes[id];

		if (!lane->state)
			continue;
		/* A command starts at once, and the thread may not. */
		shared->gates[id].weight = lane->starts_on ? WEIGHT_ONE : 0;

		int result = pthread_create(&governor->threads[id], NULL,
					    id == LANE_SWEEP ? sweeper_run : lane_run, lane);

		governor->is_running[id] = result == 0;
		if (result != 0 && lane->control)
			lane->control->off(lane);
		if (result != 0)
			probes_fail(governor->probes, lane->probe, "get a thread", -result);
	}
	governor->at_start = reckon(governor);
	shared->window_open = true;
}

void governor_review(struct governor *governor)
{
	const struct reckoning now = reckon(governor), *then = &governor->at_start;
	double elapsed_ns = now.time_ns - then->time_ns,
	       fixed_ns = now.fixed_ns - MIN(now.fixed_ns, then->fixed_ns);
	double ticks_per_cpu =
		governor->timers.fds.count ? elapsed_ns / NS_PER_SEC * governor->request->hz : 0;

	governor->cores = MAX(1, (now.taken[SOURCE_CPU] - then->taken[SOURCE_CPU]) / MAX(ticks_per_cpu, 1));
	governor->budget.pool =
		MAX(METERED_SHARE * governor->cores * budget_fraction(governor) - fixed_ns / elapsed_ns,
		    POOL_FLOOR * governor->cores * budget_fraction(governor));
	governor->overhead_ns = fixed_ns;
	for (size_t id = 0; id < LANE_COUNT; id++)
		governor->overhead_ns += governor->lanes[id].spent_ns;
}

void governor_turn(struct governor *governor)
{
	struct reckoning now = reckon(governor);

	for (size_t source = 0; source < SOURCE_COUNT; source++) {
		governor->tally.taken[source] = now.taken[source] - governor->at_start.taken[source];
		governor->tally.lost[source] = now.lost[source] - governor->at_start.lost[source];
	}
	for (size_t id = 0; id < LANE_COUNT; id++) {
		struct lane *lane = &governor->lanes[id];

		governor->tally.lanes[id] =
			(struct lane_tally){ atomic_exchange(&lane->covered_ns, 0),
					     atomic_exchange(&lane->bursts, 0),
					     atomic_exchange(&lane->stretched_bursts, 0),
					     atomic_exchange(&lane->crowded_bursts, 0),
					     atomic_exchange(&lane->was_interrupted, lane->is_bursting) };
	}
	governor->followed_blocks &=
		!governor->probes->shared->window_open || governor->probes->shared->following_blocks;
	governor->budget.end_ns = now.time_ns + governor->request->duration_ms * NS_PER_MS;
	governor->at_start = now;
}

void governor_join(struct governor *governor)
{
	for (size_t id = 0; id < LANE_COUNT; id++) {
		if (governor->is_running[id] && sem_post(&governor->budget.stop) == 0)
			pthread_join(governor->threads[id], NULL);
		governor->is_running[id] = false;
	}
}

void governor_stop(struct governor *governor)
{
	struct probes_bpf__bss *shared = governor->probes->shared;

	shared->window_open = false;
	governor->followed_blocks &= shared->following_blocks;
	counters_switch(&governor->timers, false);
	governor_review(governor);
	sem_post(&governor->budget.stop);
}

void governor_free(struct governor *governor)
{
	governor_join(governor);
	heap_lane_close(&governor->heap);
	for (size_t id = 0; id < LANE_COUNT; id++)
		kernel_lane_close(&governor->kernel_lanes[id]);
	counters_close(&governor->timers);
}
