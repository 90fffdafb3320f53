#include "ptop/monitor/kernel_lanes.h"

#include <linux/perf_event.h>
#include <signal.h>
#include <sys/mman.h>

#include "ptop/monitor/privilege.h"

/* A loop that does nothing else keeps the probe's code in the cache, which a real target does not. */
#define COLD_CACHE_NS 30
#define LARGEST_PAGE (64 * KIB)

static int attach_tracepoint(struct lane *lane, bool to_stay)
{
	with_capabilities(CAPS_TO_LOAD_PROBES);
	struct kernel_lane *state = lane->state;

	(void)to_stay;
	state->link = state->link ?: bpf_program__attach(lane->probes->all[lane->probe].program);
	return state->link ? 1 : probes_fail(lane->probes, lane->probe, "attach", -errno);
}

static void detach_tracepoint(struct lane *lane)
{
	struct kernel_lane *state = lane->state;

	bpf_link__destroy(take_pointer(state->link));
}

static int start_counters(struct lane *lane, bool to_stay)
{
	struct kernel_lane *state = lane->state;

	(void)to_stay;
	if (!state->is_counting)
		counters_switch(&state->counters, true);
	state->is_counting = true;
	return 1;
}

static void stop_counters(struct lane *lane)
{
	struct kernel_lane *state = lane->state;

	counters_switch(&state->counters, false);
	state->is_counting = false;
}

static void make_syscall(void)
{
	(void)getppid();
}

static void make_fault(void)
{
	static _Alignas(LARGEST_PAGE) volatile char page[LARGEST_PAGE];

	madvise((void *)page, getpagesize(), MADV_DONTNEED);
	(void)page[0];
}

static void ignore_signal(int number)
{
	(void)number;
}

static void make_signal(void)
{
	raise(SIGURG);
}

int kernel_lane_prepare(struct lane *lane, struct kernel_lane *state)
{
	static const struct lane_control tracepoint = { attach_tracepoint, detach_tracepoint };
	static const struct lane_control counters = { start_counters, stop_counters };
	void (*exercise)(void) = lane->id == LANE_FAULT	   ? make_fault
				 : lane->id == LANE_SIGNAL ? make_signal
							   : make_syscall;

	lane->state = state;
	lane->control = lane->id == LANE_FAULT ? &counters : &tracepoint;
	if (lane->id == LANE_FAULT &&
	    counters_open(&state->counters, lane->probes, lane->probe, PERF_COUNT_SW_PAGE_FAULTS, 1) < 0)
		return -ENOENT;
	signal(SIGURG, ignore_signal);

	uint32_t unprobed_ns = lane_time(lane, exercise);

	if (lane->control->on(lane, true) < 0)
		return -ENOENT;

	uint32_t probed_ns = lane_time(lane, exercise);

	lane->probes->shared->gates[lane->id].hit_cost_ns =
		probed_ns - MIN(probed_ns, unprobed_ns) + COLD_CACHE_NS;
	lane->starts_on = true;
	return 0;
}

void kernel_lane_close(struct kernel_lane *state)
{
	bpf_link__destroy(take_pointer(state->link));
	counters_close(&state->counters);
}
