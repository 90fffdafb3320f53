#include "ptop/worker/ledger.h"

/* A probe that stays on has no draws, so its samples are batched by slices of about an eighth of a second. */
#define SLICE_SHIFT 27
#define TOKENS_MAX (256 * 1024)
/* Longer than a connect takes to fail, and than any sweep leaves a thread unseen. */
#define SEQUEL_PATIENCE_NS (150 * NS_PER_SEC)

static const uint32_t axes_of_sequels[SOURCE_COUNT] = {
	[SOURCE_WAIT] = AXIS_BIT(AXIS_OFFCPU) | AXIS_BIT(AXIS_LOCK) | AXIS_BIT(AXIS_SYSCALL),
	[SOURCE_HEAP] = AXIS_BIT(AXIS_INUSE),
	[SOURCE_EVENT] = AXIS_BIT(AXIS_EVENT),
};

struct token_key {
	uint64_t token, source;
};

static void add_to_draw(struct draw_sums *sums, uint32_t draw, double value)
{
	double earlier = draw && draw == sums->open_draw ? sums->open_sum : 0;

	sums->sum += value;
	sums->sum_of_squares += (earlier + value) * (earlier + value) - earlier * earlier;
	if (draw) {
		sums->open_draw = draw;
		sums->open_sum = earlier + value;
	}
}

uint64_t ledger_effective_samples(const struct ledger *ledger, enum axis axis)
{
	const struct draw_sums *sums = &ledger->draws[axis];

	return sums->sum_of_squares > 0 ? sums->sum * sums->sum / sums->sum_of_squares + 0.5 : 0;
}

/* Returns the cell's number. */
static int add_to_cell(struct ledger *ledger, const struct cell *cell, uint64_t samples,
		       const double each[AXIS_VALUES_MAX])
{
	int id = intern_add(&ledger->cells, cell, sizeof(*cell));

	if (id < 0 ||
	    ((size_t)id == ledger->totals.count && vec_push(&ledger->totals, (struct cell_totals){}) < 0))
		return -ENOMEM;
	ledger->stacks.labelling.labelled_cells += cell->stacks.labels && !ledger->totals.items[id].samples;
	for (size_t i = 0; i < AXIS_VALUES_MAX; i++)
		ledger->totals.items[id].values[i] += samples * each[i];
	ledger->totals.items[id].samples += samples;
	return id;
}

int ledger_book_from_runtime(struct ledger *ledger, const struct cell *cell, uint64_t samples,
			     const double each[AXIS_VALUES_MAX])
{
	int id = add_to_cell(ledger, cell, samples, each);

	if (id >= 0)
		ledger->totals.items[id].is_from_runtime = true;
	return MIN(id, 0);
}

int ledger_book(struct ledger *ledger, const struct cell *cell, uint32_t draw,
		const double values[AXIS_VALUES_MAX])
{
	if (add_to_cell(ledger, cell, 1, values) < 0)
		return -ENOMEM;
	if (values[0])
		add_to_draw(&ledger->draws[cell->axis], draw, values[0]);
	return 0;
}

static int book(struct ledger *ledger, struct cell cell, enum axis axis, struct leaf leaf,
		const struct sample_record *record, const double values[AXIS_VALUES_MAX])
{
	/* Lock waits are picked out of the off-CPU ones once their frames have names. */
	uint32_t wanted_by = AXIS_BIT(axis) | (axis == AXIS_OFFCPU ? AXIS_BIT(AXIS_LOCK) : 0);

	cell.axis = axis;
	cell.leaf = leaf;
	cell.batch =
		axis == AXIS_CPU ? 0 : 1 + (record->draw ?: record->time_ns >> SLICE_SHIFT) % BATCH_COUNT;
	return ledger->axes & wanted_by ? ledger_book(ledger, &cell, record->draw, values) : 0;
}

#define VALUES(...) ((const double[AXIS_VALUES_MAX]){ __VA_ARGS__ })
#define NO_LEAF ((struct leaf){})

static double weight_of(const struct sample_record *record)
{
	return (double)record->weight / WEIGHT_ONE;
}

static struct token_holder *find_holder(const struct ledger *ledger, const struct sample_record *record)
{
	int id = intern_find(&ledger->tokens, &(struct token_key){ record->token, record->source },
			     sizeof(struct token_key));

	return id < 0 ? NULL : &ledger->holders.items[id];
}

static int hold(struct ledger *ledger, const struct sample_record *record, const struct token_holder *holder)
{
	struct token_holder *earlier = find_holder(ledger, record);

	if (earlier) {
		*earlier = *holder;
		return 0;
	}
	if (ledger->holders.count == TOKENS_MAX) {
		ledger->forgetful_axes |= axes_of_sequels[record->source % SOURCE_COUNT];
		return 0;
	}
	if (vec_reserve(&ledger->holders, 1) < 0 ||
	    intern_add(&ledger->tokens, &(struct token_key){ record->token, record->source },
		       sizeof(struct token_key)) < 0)
		return -ENOMEM;
	return vec_push(&ledger->holders, *holder);
}

/* Time that a thread is found in a syscall, running or not, is that syscall's latency. */
static int book_time(struct ledger *ledger, struct cell cell, enum axis axis,
		     const struct sample_record *record, struct leaf syscall, double value, double time_ns)
{
	struct cell in_user_code = cell;

	in_user_code.stacks.kernel = EMPTY_STACK;
	return book(ledger, cell, axis, NO_LEAF, record, VALUES(value))
		       ?: syscall.kind
			  ? book(ledger, in_user_code, AXIS_SYSCALL, syscall, record, VALUES(0, 0, time_ns))
			  : 0;
}

static int book_syscall(struct ledger *ledger, struct cell cell, const struct sample_record *record)
{
	double weight = weight_of(record);
	int result = 0;

	if (record->io_kind)
		result = book(ledger, cell, AXIS_IO,
			      (struct leaf){ record->io_writes ? LEAF_WRITE : LEAF_READ, record->io_kind },
			      record, VALUES(weight, weight * record->size));
	if (result == 0 && record->event)
		result = book(ledger, cell, AXIS_EVENT, (struct leaf){ LEAF_EVENT, record->event }, record,
			      VALUES(weight));
	cell.error = record->error;
	return result
		       ?: book(ledger, cell, AXIS_SYSCALL, (struct leaf){ LEAF_SYSCALL, record->detail },
			       record, VALUES(weight, record->error ? weight : 0));
}

static int book_sample(struct ledger *ledger, struct cell cell, const struct sample_record *record)
{
	struct leaf syscall = { record->detail == NO_SYSCALL ? LEAF_NONE : LEAF_SYSCALL, record->detail };
	double weight = weight_of(record);
	struct token_holder holder = { cell, weight, record->size, record->source == SOURCE_HEAP,
				       record->time_ns };

	ledger->latest_ns = record->time_ns;
	holder.cell.leaf = record->source == SOURCE_WAIT ? syscall : NO_LEAF;
	holder.cell.batch = 1 + (record->time_ns >> SLICE_SHIFT) % BATCH_COUNT;
	if (record->token && hold(ledger, record, &holder) < 0)
		return -ENOMEM;
	switch (record->source) {
	case SOURCE_CPU:
		return book_time(ledger, cell, AXIS_CPU, record, syscall, 1, ledger->period_ns);
	case SOURCE_WAIT:
		return book_time(ledger, cell, AXIS_OFFCPU, record, syscall, weight, weight);
	case SOURCE_SYSCALL:
		return book_syscall(ledger, cell, record);
	case SOURCE_HEAP:
		return book(ledger, cell, AXIS_ALLOC, NO_LEAF, record, VALUES(weight, weight * record->size));
	case SOURCE_FAULT:
		return book(ledger, cell, AXIS_FAULT, NO_LEAF, record, VALUES(weight));
	case SOURCE_SIGNAL:
		return book(ledger, cell, AXIS_EVENT, (struct leaf){ LEAF_SIGNAL, record->detail }, record,
			    VALUES(weight));
	}
	if (record->event == BEHAVIOUR_CONNECT)
		return 0;
	return book(ledger, cell, AXIS_EVENT, (struct leaf){ LEAF_EVENT, record->event }, record,
		    VALUES(weight));
}

int ledger_add_sample(struct ledger *ledger, const struct snapshot *snapshot, const struct space *space)
{
	struct cell cell = {};
	int result = stacks_add(&ledger->stacks, snapshot, space, &cell.stacks);

	strncpy(cell.thread_name, snapshot->header.thread_name, sizeof(cell.thread_name));
	return result ?: book_sample(ledger, cell, &snapshot->header);
}

int ledger_add_sequel(struct ledger *ledger, const struct sample_record *record)
{
	struct token_holder *holder = record->token ? find_holder(ledger, record) : NULL;
	struct cell cell = holder ? holder->cell : (struct cell){};
	double weight = weight_of(record);

	ledger->latest_ns = record->time_ns;
	if (holder)
		holder->seen_ns = record->time_ns;
	if (record->source == SOURCE_HEAP && holder)
		holder->is_live_block = false;
	if (record->source == SOURCE_WAIT && holder)
		return book_time(ledger, cell, AXIS_OFFCPU, record, cell.leaf, weight, weight);
	if (record->source != SOURCE_EVENT)
		return 0;
	/* Every exec is told, but only the connects that were sampled. Without a holder, the leaf stands
	 * alone. */
	if (holder && record->event == BEHAVIOUR_FAILED_CONNECT)
		weight = holder->weight;
	return book(ledger, cell, AXIS_EVENT, (struct leaf){ LEAF_EVENT, record->event }, record,
		    VALUES(weight));
}

int ledger_close(struct ledger *ledger)
{
	vec_for_each(holder, &ledger->holders) {
		holder->cell.axis = AXIS_INUSE;
		if (holder->is_live_block &&
		    ledger_book(ledger, &holder->cell, 0,
				VALUES(holder->weight, holder->weight * holder->size)) < 0)
			return -ENOMEM;
	}
	return 0;
}

static int keep_holders(struct ledger *ledger, const struct intern *earlier_stacks)
{
	auto_release(intern_free) struct intern tokens = ledger->tokens;

	ledger->tokens = (struct intern){};
	ledger->holders.count = 0;
	for (size_t id = 0; id < intern_count(&tokens); id++) {
		const struct token_key *key = intern_key(&tokens, id);
		struct token_holder holder = ledger->holders.items[id];

		if (key->source == SOURCE_HEAP ? !holder.is_live_block
					       : holder.seen_ns + SEQUEL_PATIENCE_NS < ledger->latest_ns)
			continue;
		if (stacks_carry(&ledger->stacks, earlier_stacks, &holder.cell.stacks.kernel) < 0 ||
		    stacks_carry(&ledger->stacks, earlier_stacks, &holder.cell.stacks.user) < 0 ||
		    stacks_carry(&ledger->stacks, earlier_stacks, &holder.cell.stacks.labels) < 0 ||
		    intern_add(&ledger->tokens, key, sizeof(*key)) < 0)
			return -ENOMEM;
		ledger->holders.items[ledger->holders.count++] = holder;
	}
	return 0;
}

int ledger_turn(struct ledger *ledger, const struct intern *earlier_stacks)
{
	intern_free(&ledger->cells);
	vec_free(&ledger->totals);
	memset(ledger->draws, 0, sizeof(ledger->draws));
	ledger->runtime_only_axes = 0;
	ledger->stacks.labelling.labelled_cells = 0;
	ledger->stacks.labelling.has_dropped = false;
	return keep_holders(ledger, earlier_stacks);
}

void ledger_free(struct ledger *ledger)
{
	intern_free(&ledger->stacks.all);
	intern_free(&ledger->cells);
	intern_free(&ledger->tokens);
	vec_free(&ledger->totals);
	vec_free(&ledger->holders);
}
