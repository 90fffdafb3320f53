#include "ptop/runtimes/go_process.h"

#include <math.h>

#include "ptop/unwind/arch.h"

#define RATE_MAX (UINT64_C(1) << 40)
/* A new program sets its rates within about this long. */
#define SETTLING_NS (250 * NS_PER_MS)
#define EXACT_TRIALS_MAX 256

static const uint32_t axes_of[GO_PROFILE_COUNT] = {
	[GO_HEAP] = AXIS_BIT(AXIS_ALLOC) | AXIS_BIT(AXIS_INUSE),
	[GO_MUTEX] = AXIS_BIT(AXIS_LOCK),
};

struct reading {
	struct go_process *process;
	struct go_reader *reader;
	enum go_profile profile;
	uint64_t rate;
	double ns_per_tick;
};

/* Deals the samples out at random, so that the batches differ by as much as the runtime's sampling would. */
static void deal(unsigned short random[3], uint64_t samples, uint64_t shares[BATCH_COUNT])
{
	int batch = 0;

	for (; batch < BATCH_COUNT - 1 && samples > EXACT_TRIALS_MAX; batch++) {
		double chance = 1.0 / (BATCH_COUNT - batch), mean = samples * chance;
		double radius = sqrt(-2 * log(1 - erand48(random))),
		       normal = radius * cos(2 * M_PI * erand48(random));

		shares[batch] = fmin(fmax(round(mean + normal * sqrt(mean * (1 - chance))), 0), samples);
		samples -= shares[batch];
	}
	if (batch == BATCH_COUNT - 1)
		shares[batch] = samples;
	else
		while (samples--)
			shares[batch + nrand48(random) % (BATCH_COUNT - batch)]++;
}

static int book(struct go_reader *reader, enum axis axis, uint32_t stack, uint64_t samples,
		const double each[AXIS_VALUES_MAX])
{
	uint64_t shares[BATCH_COUNT] = {};
	int result = 0;

	if (!(reader->ledger->axes & AXIS_BIT(axis)))
		return 0;
	deal(reader->random, samples, shares);
	for (int i = 0; result == 0 && i < BATCH_COUNT; i++)
		if (shares[i])
			result = ledger_book_from_runtime(
				reader->ledger,
				&(struct cell){ .stacks.user = stack, .axis = axis, .batch = i + 1 },
				shares[i], each);
	return result;
}

/* The runtime samples a byte in `rate`, at random, so a large block is the more likely to be seen. */
static int book_blocks(struct go_reader *reader, enum axis axis, const struct go_bucket *bucket,
		       uint64_t samples, uint64_t rate)
{
	double size = bucket->size, weight = rate > 1 && size ? -1 / expm1(-size / rate) : 1;

	return book(reader, axis, bucket->stack, samples, (double[AXIS_VALUES_MAX]){ weight, weight * size });
}

static int find_stack(const struct reading *reading, struct go_bucket *bucket)
{
	struct go_reader *reader = reading->reader;
	struct go_code_map map = { reading->process->text,
				   spaces_find(reader->spaces, reading->process->pid) };
	uint64_t pcs[GO_DEPTH_MAX];
	int id = go_bucket_stack(bucket, reader->memory, pcs)
			 ?: go_stacks_add(&reader->stacks, &map, reading->profile, pcs, bucket->depth);

	bucket->stack = MAX(id, EMPTY_STACK);
	return MIN(id, 0);
}

static int book_gain(void *context, struct go_bucket *bucket, uint64_t events, uint64_t ticks)
{
	const struct reading *reading = context;
	uint64_t rate = reading->rate;
	int result = rate && bucket->stack == EMPTY_STACK ? find_stack(reading, bucket) : 0;

	if (result < 0 || !rate)
		return result;
	if (reading->profile == GO_HEAP)
		return book_blocks(reading->reader, AXIS_ALLOC, bucket, events, rate);

	bool is_scaled = reading->process->layout.scales_contention;
	uint64_t samples = is_scaled ? howmany(events, rate) : events;
	double delay_ns = ticks * reading->ns_per_tick * (is_scaled ? 1 : rate);

	return book(reading->reader, AXIS_LOCK, bucket->stack, samples,
		    (double[AXIS_VALUES_MAX]){ delay_ns / samples });
}

static int read_list(struct go_process *process, struct go_reader *reader, enum go_profile profile)
{
	struct go_list *list = &process->lists[profile];
	uint64_t ticks = arch_go_ticks(), now_ns = clock_ns(CLOCK_MONOTONIC);
	struct reading reading = { process, reader, profile,
				   .ns_per_tick = (double)(now_ns - reader->first_ns) /
						  (ticks - reader->first_ticks) };
	int result = memory_read_afresh(process->memory_fd, process->layout.rates[profile], &reading.rate,
					sizeof(reading.rate));

	if (result < 0 || reading.rate > RATE_MAX)
		return result ?: -EBADMSG;
	/* Samples that came before the rate was set to 0 were taken at the old one. */
	uint64_t rate = reading.rate;
	bool had_settled =
		list->read_ns && (!process->is_newborn || list->read_ns - process->started_ns > SETTLING_NS);

	if (!rate && had_settled)
		reading.rate = list->rate;
	memory_start(reader->memory, process->memory_fd);
	list->buckets.profile = profile;
	result = go_buckets_read(&list->buckets, reader->memory, process->layout.lists[profile],
				 list->read_ns || process->is_newborn ? book_gain : NULL, &reading);
	if (result < 0)
		return result;
	list->rate_changed |= had_settled && rate != list->rate;
	list->rate = rate;
	list->read_ns = now_ns;
	return 0;
}

int go_process_read(struct go_process *process, struct go_reader *reader)
{
	bool is_gone = false;

	for (int profile = 0; process->memory_fd >= 0 && profile < GO_PROFILE_COUNT; profile++) {
		struct go_list *list = &process->lists[profile];

		if (!list->problem && (reader->ledger->axes & axes_of[profile]))
			list->problem = read_list(process, reader, profile);
		if (list->problem == -ENOMEM)
			return -ENOMEM;
		is_gone |= list->problem == -ESRCH;
	}
	if (!is_gone)
		return 0;
	go_process_give_up(process, -ESRCH);

	int result = go_process_book_survivors(process, reader);

	go_process_close(process);
	return result;
}

void go_process_give_up(struct go_process *process, int problem)
{
	for (int profile = 0; profile < GO_PROFILE_COUNT; profile++)
		process->lists[profile].problem = process->lists[profile].problem ?: problem;
}

int go_process_book_survivors(struct go_process *process, struct go_reader *reader)
{
	const struct go_list *heap = &process->lists[GO_HEAP];
	int result = 0;

	vec_for_each(bucket, &heap->buckets.all) {
		if (bucket->stack == EMPTY_STACK || !heap->rate)
			continue;

		double bytes_each = MAX(bucket->size, heap->rate);

		process->sampled_bytes += bytes_each * (bucket->events - bucket->before_window);
		process->judged_bytes +=
			bytes_each * (MAX(bucket->judged, bucket->before_window) - bucket->before_window);
		result = result
				 ?: book_blocks(reader, AXIS_INUSE, bucket, go_bucket_survivors(bucket),
						heap->rate);
	}
	return result;
}

void go_process_close(struct go_process *process)
{
	for (int profile = 0; profile < GO_PROFILE_COUNT; profile++)
		vec_free(&process->lists[profile].buckets.all);
	close_fd(&process->memory_fd);
}
