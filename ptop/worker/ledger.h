/* Books each record on the axes that it belongs to. */
#pragma once

#include "ptop/worker/leaf.h"
#include "ptop/worker/stacks.h"

#define AXIS_VALUES_MAX 3

/* All that tells one of a profile's samples from another. */
struct cell {
	struct stack_pair stacks;
	struct leaf leaf;
	uint16_t error;
	uint8_t axis, batch;
	char thread_name[THREAD_NAME_SIZE];
};

struct cell_totals {
	double values[AXIS_VALUES_MAX]; /* in the order of the axis's sample types; those of cpu count samples
					 */
	uint64_t samples;
	bool is_from_runtime; /* no probe took them, so they are independent and none was lost */
};

/* For Kish's effective sample size, with all the samples of one draw as one. */
struct draw_sums {
	double sum, sum_of_squares, open_sum;
	uint32_t open_draw;
};

/* A sample that a sequel may refer to. */
struct token_holder {
	struct cell cell;
	double weight, size;
	bool is_live_block;
	uint64_t seen_ns;
};

struct ledger {
	struct stacks stacks;
	uint32_t axes;
	uint32_t runtime_only_axes; /* where the probes' samples are to be left out */
	uint64_t period_ns, latest_ns;
	struct intern cells, tokens;
	vec_of(struct cell_totals) totals;
	vec_of(struct token_holder) holders;
	struct draw_sums draws[AXIS_COUNT];
	uint32_t forgetful_axes; /* those with sequels to samples that there was no room to remember */
};

int ledger_add_sample(struct ledger *ledger, const struct snapshot *snapshot, const struct space *space);
int ledger_add_sequel(struct ledger *ledger, const struct sample_record *record);

/* Adds one sample's values to a cell. `draw` is 0 for a sample that is independent of the others. */
int ledger_book(struct ledger *ledger, const struct cell *cell, uint32_t draw,
		const double values[AXIS_VALUES_MAX]);

/* Adds samples that a runtime took itself, each with these values. */
int ledger_book_from_runtime(struct ledger *ledger, const struct cell *cell, uint64_t samples,
			     const double each[AXIS_VALUES_MAX]);

/* Books the blocks that were never freed. */
int ledger_close(struct ledger *ledger);

/* Empties it for the next window, but for the samples that may yet have sequels. The caller has emptied its
 * stacks. */
int ledger_turn(struct ledger *ledger, const struct intern *earlier_stacks);

void ledger_free(struct ledger *ledger);

uint64_t ledger_effective_samples(const struct ledger *ledger, enum axis axis);

static inline const struct cell *ledger_cell(const struct ledger *ledger, size_t id)
{
	return intern_key(&ledger->cells, id);
}
