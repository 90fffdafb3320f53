/*
 * A probe that can be hot. It stays on while that fits its part of the budget, and otherwise comes on in
 * short bursts at random times. Attaching and detaching can block, so each lane has a thread of its own.
 */
#pragma once

#include "ptop/monitor/budget.h"
#include "ptop/monitor/probes.h"

struct lane;

struct lane_control {
	/*
	 * Turns the probe on, for a burst or to stay. While it stays, this is called again now and then.
	 * Returns how many times as large the target is as the part that is probed, 0 when there is nothing
	 * to probe, -E2BIG when it can only do bursts, or another errno once it has marked the probe as
	 * failed.
	 */
	int (*on)(struct lane *lane, bool to_stay);
	void (*off)(struct lane *lane);
};

struct lane {
	enum lane_id id;
	enum probe_id probe;
	struct probes *probes;
	struct budget *budget;
	const struct lane_control *control;
	void *state;	/* the control's own */
	bool lingers;	/* the target goes on trapping for about half as long as `off` takes */
	bool starts_on; /* it has been turned on to stay */

	uint32_t draws;
	_Atomic bool is_bursting;
	_Atomic uint64_t spent_ns;
	/* The governor takes these away at the end of each window. */
	_Atomic uint64_t covered_ns;
	_Atomic uint32_t bursts;
	_Atomic uint32_t stretched_bursts; /* they were nearly all probe, so that they counted too little */
	_Atomic uint32_t
		crowded_bursts; /* stretched while the thread had to share its CPU, which does the same */
	_Atomic bool was_interrupted; /* it did not stay on throughout */
};

/* The body of a lane's thread, given the lane. It returns when the budget says stop or the probe fails, with
 * the probe off.
 */
void *lane_run(void *pointer);

/* Makes the calling thread wake when it asks to, as far as that takes no privilege. */
void lane_become_punctual(void);

/* The median time of a call of `exercise`, with any probe of the lane counting this process. Resets its gate.
 */
uint32_t lane_time(const struct lane *lane, void (*exercise)(void));
