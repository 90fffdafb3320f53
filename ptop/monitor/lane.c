#include "ptop/monitor/lane.h"

#include <sys/prctl.h>
#include <sys/syscall.h>

#define FIRST_CHECK_NS NS_PER_MS
#define LOAN_NS NS_PER_SEC
#define SAVINGS_MAX_NS (10 * NS_PER_SEC)
#define SLOT_MIN_NS (100 * NS_PER_MS)
#define SLOT_MAX_NS (10 * NS_PER_SEC)
#define WIDTH_MIN_NS (NS_PER_MS / 10)
/* Lets this thread get off the CPU, and the target get over the attach, before the counting starts. */
#define SETTLE_NS (NS_PER_MS / 10)
#define RATE_MEMORY_NS (5 * NS_PER_SEC)
/* The part of an allowance that goes on switching. More buys more bursts, and shorter ones. */
#define SWITCHING_SHARE 0.5
/* Attaching patches code and interrupts every CPU, so it costs others about half as much again. */
#define SWITCHING_RIPPLE 1.5
#define CROWDED_STRETCH 1.3
#define STAYING_MARGIN 0.8
#define SLICE_NS (NS_PER_MS / 2)
#define TIMING_ROUNDS 7
#define TIMING_CALLS 16

/* How long a probe may be on unwatched, by how much a storm of its hits could hurt. Waking costs too. */
static const uint32_t check_ms[LANE_COUNT] = {
	[LANE_HEAP] = 100,
	[LANE_SYSCALL] = 200,
	[LANE_FAULT] = 500,
	[LANE_SIGNAL] = 500,
};

/* Costs are in nanoseconds of CPU, and rates in those per nanosecond. */
struct pace {
	struct lane *lane;
	struct gate *gate;
	struct meter seen;
	uint64_t seen_cpu_ns, seen_at_ns, started_ns;
	uint64_t accounted_ns; /* the window up to here is stood for by what has been counted */
	double credit;
	double rate, last_rate; /* of the whole target with the probe on */
	double fixed_cost;	/* of a burst, apart from the hits that it counts */
	double stretch;
	int fraction; /* the last result of `on` */
	bool can_stay;
};

/* The kernel's header for this clashes with the C library's. */
struct scheduling {
	uint32_t size, policy;
	uint64_t flags;
	int32_t nice;
	uint32_t priority;
	uint64_t slice_ns, deadline_ns, period_ns;
};

struct spending {
	double total, gated;
};

static uint64_t now_ns(void)
{
	return clock_ns(CLOCK_MONOTONIC);
}

static int compare_times(const void *a, const void *b)
{
	return compare_numbers(*(const uint64_t *)a, *(const uint64_t *)b);
}

uint32_t lane_time(const struct lane *lane, void (*exercise)(void))
{
	struct probes_bpf__bss *shared = lane->probes->shared;
	struct gate *gate = &shared->gates[lane->id];
	uint64_t rounds_ns[TIMING_ROUNDS];

	/* The probe runs as it does in a burst, and keeps nothing, since no snapshots are allowed yet. */
	*gate = (struct gate){ .weight = WEIGHT_ONE, .width_ns = UINT64_MAX / BURST_STRETCH_MAX };
	shared->rehearsing_pid = getpid();
	for (int round = 0; round < TIMING_ROUNDS; round++) {
		uint64_t start_ns = now_ns();

		for (int call = 0; call < TIMING_CALLS; call++)
			exercise();
		rounds_ns[round] = now_ns() - start_ns;
	}
	shared->rehearsing_pid = 0;
	*gate = (struct gate){};
	qsort(rounds_ns, TIMING_ROUNDS, sizeof(*rounds_ns), compare_times);
	return rounds_ns[TIMING_ROUNDS / 2] / TIMING_CALLS;
}

void lane_become_punctual(void)
{
	struct scheduling short_slice = { .size = sizeof(short_slice),
					  .nice = nice(0),
					  .slice_ns = SLICE_NS };

	/* With slack, our timers would bunch with the target's, and would not be at random times. */
	prctl(PR_SET_TIMERSLACK, 1);
	/* From Linux 6.12, this lets a thread preempt on waking. A probe costs until the thread turns it off.
	 */
	syscall(SYS_sched_setattr, 0, &short_slice, 0);
}

static double allowance(const struct pace *pace)
{
	return budget_allowance(pace->lane->budget, pace->lane->id);
}

static struct meter read_meters(const struct lane *lane)
{
	struct meter sum = {};

	for (int cpu = 0; cpu < MIN(libbpf_num_possible_cpus(), METERS_MAX); cpu++) {
		sum.cost_ns += lane->probes->shared->meters[cpu][lane->id].cost_ns;
		sum.gated_cost_ns += lane->probes->shared->meters[cpu][lane->id].gated_cost_ns;
	}
	return sum;
}

/* Books, `factor` times over, what the probe's hits and this thread have spent since the last time. */
static struct spending settle(struct pace *pace, double ripple, double unmetered, double factor)
{
	struct meter meter = read_meters(pace->lane);
	uint64_t cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID), at_ns = now_ns();
	struct spending spent = { meter.cost_ns - pace->seen.cost_ns + ripple * (cpu_ns - pace->seen_cpu_ns) +
					  unmetered,
				  meter.gated_cost_ns - pace->seen.gated_cost_ns };
	double rate = allowance(pace), charged = factor * spent.total;

	pace->credit = MIN(pace->credit + rate * (at_ns - pace->seen_at_ns) - charged, rate * SAVINGS_MAX_NS);
	pace->lane->spent_ns += (uint64_t)charged;
	pace->seen = meter;
	pace->seen_cpu_ns = cpu_ns;
	pace->seen_at_ns = at_ns;
	return spent;
}

static void learn_rate(struct pace *pace, double rate, double span_ns)
{
	double memory_ns = MAX(span_ns, MIN(RATE_MEMORY_NS, now_ns() - pace->started_ns));

	pace->last_rate = rate;
	pace->rate += (rate - pace->rate) * span_ns / memory_ns;
}

static void open_gate(struct pace *pace, double weight, uint64_t start_ns, uint64_t width_ns)
{
	pace->gate->start_ns = start_ns;
	pace->gate->width_ns = width_ns;
	pace->gate->delay_ns = pace->gate->was_crowded = 0;
	pace->gate->draw = width_ns ? ++pace->lane->draws : 0;
	pace->lane->bursts += width_ns > 0;
	__atomic_store_n(&pace->gate->weight, weight * WEIGHT_ONE, __ATOMIC_RELEASE);
}

/* Returns what the hits cost that no meter saw. */
static double turn_off(struct pace *pace)
{
	uint64_t start_ns = now_ns();

	pace->gate->weight = 0;
	pace->lane->control->off(pace->lane);
	return pace->lane->lingers ? (now_ns() - start_ns) / 2.0 * pace->last_rate / (1 + pace->last_rate)
				   : 0;
}

/* Keeps the probe on for as long as it can be afforded. Returns whether the lane goes on afterwards. */
static bool stay(struct pace *pace)
{
	struct lane *lane = pace->lane;
	uint64_t pause_ns = FIRST_CHECK_NS;
	bool running = true;

	lane->is_bursting = false;
	open_gate(pace, 1, 0, 0);
	for (pace->accounted_ns = now_ns(); running && pace->fraction >= 0;) {
		running = budget_sleep_until(lane->budget, pace->accounted_ns + pause_ns);

		struct spending spent = settle(pace, 1, 0, 1);
		double span_ns = pace->seen_at_ns - pace->accounted_ns;

		lane->covered_ns += (uint64_t)span_ns;
		pace->accounted_ns = pace->seen_at_ns;
		learn_rate(pace, spent.gated / span_ns, span_ns);
		lane->budget->demands[lane->id] = MAX(pace->rate, spent.total / span_ns);

		/* It may borrow a little, for a rush such as the one with which a program starts. */
		double due = allowance(pace), left = pace->credit + due * LOAN_NS;

		if (left < 0)
			break;
		pause_ns = MIN(MIN(4 * pause_ns, check_ms[lane->id] * NS_PER_MS),
			       FIRST_CHECK_NS + left / MAX(pace->last_rate - due, 1e-9));
		if (running)
			pace->fraction = lane->control->on(lane, true);
	}
	if (running)
		lane->was_interrupted = true;
	pace->can_stay &= pace->fraction != -E2BIG;
	settle(pace, SWITCHING_RIPPLE, turn_off(pace), 1);
	return running && (pace->fraction >= 0 || pace->fraction == -E2BIG);
}

/* The probes stretch a burst as its hits come in, so its end is guessed and then checked. */
static bool wait_out_burst(struct pace *pace)
{
	const struct gate *gate = pace->gate;
	double span_ns = gate->width_ns * pace->stretch;

	while (budget_sleep_until(pace->lane->budget, gate->start_ns + span_ns)) {
		double elapsed_ns = now_ns() - gate->start_ns, covered_ns = elapsed_ns - gate->delay_ns;

		if (covered_ns >= gate->width_ns) {
			pace->stretch = 1.05 + (double)gate->delay_ns / gate->width_ns;
			pace->lane->stretched_bursts += pace->stretch >= BURST_STRETCH_MAX;
			pace->lane->crowded_bursts += gate->was_crowded && pace->stretch >= CROWDED_STRETCH;
			return true;
		}
		span_ns = elapsed_ns * MIN(1.05 * gate->width_ns / MAX(covered_ns, 1), 2);
	}
	return false;
}

/* One burst stands for a slot of time, and all about it is decided beforehand, which keeps it unbiased. */
static bool burst(struct pace *pace)
{
	struct lane *lane = pace->lane;
	double due = allowance(pace);
	double rate = MAX(due + pace->credit / lane->budget->horizon_ns, due / 2) / INTERRUPTION_FACTOR;
	double wished_ns = MIN(MAX(pace->fixed_cost / (SWITCHING_SHARE * rate), SLOT_MIN_NS), SLOT_MAX_NS);
	uint64_t from_ns = MAX(now_ns(), pace->accounted_ns);
	double slot_ns = budget_fit_slot(lane->budget, from_ns, wished_ns * (0.75 + random_fraction() / 2));
	double hit_rate = MAX(pace->rate, pace->last_rate / 2) / MAX(pace->fraction, 1);
	double width_ns = MIN(MAX((rate * slot_ns - pace->fixed_cost) / MAX(hit_rate, 1e-9), WIDTH_MIN_NS),
			      MIN(check_ms[lane->id] * NS_PER_MS / 4.0, slot_ns / 2));
	uint64_t to_ns = from_ns + slot_ns;
	double span_ns = to_ns - pace->accounted_ns;

	lane->was_interrupted = lane->is_bursting = true;
	lane->budget->demands[lane->id] = MAX(pace->rate, due * 2);
	if (!budget_sleep_until(lane->budget,
				from_ns + random_fraction() * MAX(slot_ns - width_ns * pace->stretch, 0)))
		return false;
	pace->fraction = lane->control->on(lane, false);
	pace->accounted_ns = to_ns;
	if (pace->fraction > 0) {
		open_gate(pace, span_ns / width_ns * pace->fraction, now_ns() + SETTLE_NS, width_ns);
		lane->covered_ns += (uint64_t)(width_ns / pace->fraction);
	}

	bool running = pace->fraction <= 0 || wait_out_burst(pace);
	struct spending spent = settle(pace, SWITCHING_RIPPLE, turn_off(pace), INTERRUPTION_FACTOR);

	pace->fixed_cost += (spent.total - spent.gated - pace->fixed_cost) / MIN(lane->draws + 1, 8);
	learn_rate(pace, spent.gated / width_ns * MAX(pace->fraction, 0), span_ns);
	return running && pace->fraction >= 0;
}

static bool can_afford_to_stay(const struct pace *pace)
{
	return pace->can_stay && pace->credit >= 0 &&
	       MAX(pace->rate, pace->last_rate) < STAYING_MARGIN * allowance(pace);
}

/* The last burst already stands for the rest of its slot. */
static bool resume_staying(struct pace *pace)
{
	if (!budget_sleep_until(pace->lane->budget, pace->accounted_ns))
		return false;
	pace->fraction = pace->lane->control->on(pace->lane, true);
	return stay(pace);
}

void *lane_run(void *pointer)
{
	struct lane *lane = pointer;
	struct pace pace = {
		.lane = lane,
		.gate = &lane->probes->shared->gates[lane->id],
		.seen_at_ns = now_ns(),
		.started_ns = now_ns(),
		.accounted_ns = now_ns(),
		.fixed_cost = NS_PER_MS / 4.0,
		.stretch = 1,
		.fraction = 1,
		.can_stay = lane->starts_on,
	};
	bool running;

	lane_become_punctual();
	running = !lane->starts_on || stay(&pace);
	while (running)
		running = lane->draws && can_afford_to_stay(&pace) ? resume_staying(&pace) : burst(&pace);
	lane->budget->demands[lane->id] = pace.rate;
	return NULL;
}
