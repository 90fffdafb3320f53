#include "ptop/monitor/sweeper.h"

#define INTERVAL_MAX_NS (2 * NS_PER_SEC)
#define COST_MEMORY 8

int sweeper_prepare(struct lane *lane, struct sweeper *sweeper, uint32_t hz)
{
	*sweeper = (struct sweeper){ hz, probes_only_member(lane->probes) };
	lane->state = sweeper;
	return probes_attach_iterator(lane->probes, PROBE_SWEEP, sweeper->pid, &sweeper->one_process)
		       ?: probes_attach_iterator(lane->probes, PROBE_SWEEP, 0, &sweeper->all_processes);
}

static int sweep(struct lane *lane, uint64_t stands_for_ns)
{
	const struct sweeper *sweeper = lane->state;
	struct gate *gate = &lane->probes->shared->gates[LANE_SWEEP];

	gate->weight = stands_for_ns * WEIGHT_ONE;
	gate->draw = ++lane->draws;
	/* Walking every thread on the host is dearer, so it is kept for targets of several processes. */
	return probes_run_iterator(probes_only_member(lane->probes) == sweeper->pid ? sweeper->one_process
										    : sweeper->all_processes);
}

void *sweeper_run(void *pointer)
{
	struct lane *lane = pointer;
	double shortest_ns = (double)NS_PER_SEC / ((const struct sweeper *)lane->state)->hz, cost_ns = 0;
	uint64_t accounted_ns = clock_ns(CLOCK_MONOTONIC);

	lane_become_punctual();
	for (;;) {
		double wished_ns = MIN(MAX(cost_ns / budget_allowance(lane->budget, LANE_SWEEP), shortest_ns),
				       INTERVAL_MAX_NS);
		/* Slots that passed while this thread was kept waiting are stood for by the next. */
		uint64_t from_ns = MAX(accounted_ns, clock_ns(CLOCK_MONOTONIC));
		double slot_ns = budget_fit_slot(lane->budget, from_ns, wished_ns);
		uint64_t to_ns = from_ns + slot_ns;

		if (!budget_sleep_until(lane->budget, from_ns + random_fraction() * slot_ns))
			return NULL;

		int result = sweep(lane, to_ns - accounted_ns);
		uint64_t charged_ns = INTERRUPTION_FACTOR * clock_ns(CLOCK_THREAD_CPUTIME_ID);

		if (result < 0) {
			probes_fail(lane->probes, PROBE_SWEEP, "run", result);
			return NULL;
		}
		accounted_ns = to_ns;
		cost_ns += (charged_ns - lane->spent_ns - cost_ns) / MIN(lane->draws, COST_MEMORY);
		lane->spent_ns = charged_ns;
		lane->covered_ns += (uint64_t)shortest_ns;
		lane->budget->demands[LANE_SWEEP] = cost_ns / shortest_ns;
	}
}
