#include "ptop/monitor/budget.h"

static const double shares[LANE_COUNT] = {
	[LANE_SYSCALL] = 4, [LANE_HEAP] = 4, [LANE_SWEEP] = 3, [LANE_FAULT] = 2, [LANE_SIGNAL] = 2,
};

double budget_allowance(const struct budget *budget, enum lane_id lane)
{
	double level = 0;

	/* Each round, lanes that want less than their part leave the rest to the others. */
	for (int round = 0; round < LANE_COUNT; round++) {
		double left = budget->pool, claims = 0;

		for (size_t other = 0; other < LANE_COUNT; other++) {
			double demand = budget->demands[other];

			if (other != lane && demand <= level * shares[other])
				left -= demand;
			else
				claims += shares[other];
		}
		level = MAX(level, left / claims);
	}
	return level * shares[lane];
}

double budget_fit_slot(const struct budget *budget, uint64_t from_ns, double wished_ns)
{
	double left_ns = (double)budget->end_ns - from_ns;

	return left_ns > NS_PER_MS && left_ns < 1.5 * wished_ns ? left_ns : wished_ns;
}

bool budget_sleep_until(struct budget *budget, uint64_t deadline_ns)
{
	struct timespec deadline = { deadline_ns / NS_PER_SEC, deadline_ns % NS_PER_SEC };

	if (TEMP_FAILURE_RETRY(sem_clockwait(&budget->stop, CLOCK_MONOTONIC, &deadline)) < 0)
		return true;
	sem_post(&budget->stop);
	return false;
}
