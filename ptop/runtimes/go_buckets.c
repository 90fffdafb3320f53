#include "ptop/runtimes/go_buckets.h"

/* Far above any real value, and low enough that sums of them cannot overflow. */
#define EVENTS_MAX (UINT64_C(1) << 44)
#define BLOCK_SIZE_MAX (UINT64_C(1) << 48)
#define READ_ATTEMPTS 3
/* The runtime holds one of four locks while it changes a record, so no more can be torn at once. */
#define TORN_MAX 4
#define NOT_YET_READ UINT64_MAX

/* The runtime's structures. A header is followed by its stack, and that by its record. */
struct header {
	uint64_t next_in_hash, next, type, hash, size, depth;
};

union record {
	struct {
		uint64_t allocations, frees, allocated_bytes, freed_bytes;
	} cycles[4]; /* the published total, then three that await a collection */
	struct {
		double count;
		int64_t ticks;
	} mutex;
};

static const uint64_t bucket_types[GO_PROFILE_COUNT] = { [GO_HEAP] = 1, [GO_MUTEX] = 3 };

struct counts {
	uint64_t events, ticks, frees, judged, live;
};

static uint64_t hash_of(const uint64_t *pcs, size_t depth, uint64_t size)
{
	uint64_t hash = 0;

	for (size_t i = 0; i <= depth; i++) {
		hash += i < depth ? pcs[i] : size;
		hash += hash << 10;
		hash ^= hash >> 6;
	}
	hash += hash << 3;
	return hash ^ hash >> 11;
}

int go_bucket_stack(const struct go_bucket *bucket, struct memory *memory, uint64_t pcs[GO_DEPTH_MAX])
{
	return memory_read(memory, bucket->address + sizeof(struct header), pcs,
			   bucket->depth * sizeof(*pcs));
}

/* The runtime's own hash of a bucket proves that we have its layout right. */
static int add_bucket(struct go_buckets *buckets, struct memory *memory, uint64_t address, uint64_t *ret_next)
{
	uint64_t pcs[GO_DEPTH_MAX];
	struct header header;
	int result = memory_read(memory, address, &header, sizeof(header));

	if (result < 0)
		return result;
	if (header.type != bucket_types[buckets->profile] || header.depth > GO_DEPTH_MAX ||
	    header.size > BLOCK_SIZE_MAX)
		return -EBADMSG;

	struct go_bucket bucket = { address, header.size, header.depth };

	result = go_bucket_stack(&bucket, memory, pcs);
	if (result < 0 || header.hash != hash_of(pcs, header.depth, header.size))
		return result ?: -EBADMSG;
	*ret_next = header.next;
	return buckets->all.count == GO_BUCKETS_MAX ? -E2BIG : vec_push(&buckets->all, bucket);
}

static int add_new_buckets(struct go_buckets *buckets, struct memory *memory, uint64_t head)
{
	size_t known = buckets->all.count;
	uint64_t landmark = 0; /* moves on at each power of two, so a loop soon comes back to it */

	for (uint64_t address = head, steps = 1, next = 0; address != buckets->head;
	     address = next, steps++) {
		int result = address && address != landmark ? add_bucket(buckets, memory, address, &next)
							    : -EBADMSG;

		if (result < 0) {
			buckets->all.count = known;
			return result;
		}
		if (powerof2(steps))
			landmark = address;
	}
	buckets->head = head;
	return 0;
}

static bool decode_heap(const union record *record, uint64_t size, struct counts *ret)
{
	struct counts counts = { .judged = record->cycles[0].allocations,
				 .live = record->cycles[0].allocations - record->cycles[0].frees };

	for (size_t i = 0; i < ARRAY_SIZE(record->cycles); i++) {
		uint64_t allocations = record->cycles[i].allocations, frees = record->cycles[i].frees;

		if (allocations > EVENTS_MAX || frees > EVENTS_MAX ||
		    record->cycles[i].allocated_bytes != allocations * size ||
		    record->cycles[i].freed_bytes != frees * size)
			return false;
		counts.events += allocations;
		counts.frees += frees;
	}
	*ret = counts;
	return counts.frees <= counts.events && counts.live <= counts.judged;
}

static bool decode_mutex(const union record *record, struct counts *ret)
{
	if (!(record->mutex.count >= 0 && record->mutex.count <= EVENTS_MAX) || record->mutex.ticks < 0)
		return false;
	*ret = (struct counts){ record->mutex.count, record->mutex.ticks };
	return true;
}

/* Returns -EAGAIN for counters that disagree, as they do while the runtime is halfway through them. */
static int read_counts(enum go_profile profile, const struct go_bucket *bucket, struct memory *memory,
		       struct counts *ret)
{
	union record record;
	uint64_t address = bucket->address + sizeof(struct header) + bucket->depth * sizeof(uint64_t);
	size_t size = profile == GO_HEAP ? sizeof(record.cycles) : sizeof(record.mutex);

	for (int attempt = 0; attempt < READ_ATTEMPTS; attempt++) {
		int result = attempt ? memory_read_afresh(memory->fd, address, &record, size)
				     : memory_read(memory, address, &record, size);

		if (result < 0 || (profile == GO_HEAP ? decode_heap(&record, bucket->size, ret)
						      : decode_mutex(&record, ret)))
			return result;
	}
	return -EAGAIN;
}

static void open_window(struct go_bucket *bucket, const struct counts *counts)
{
	bucket->events = bucket->before_window = counts->events;
	bucket->ticks = counts->ticks;
	bucket->old_live_max = counts->events - counts->frees;
}

/* A cycle that is being published can be seen twice, or not at all. Keeping the highest count evens that out.
 */
static int advance(struct go_bucket *bucket, const struct counts *counts, go_gain_function *on_gain,
		   void *context)
{
	if (bucket->before_window == NOT_YET_READ)
		open_window(bucket, counts);
	if (counts->events > bucket->events) {
		int result = on_gain(context, bucket, counts->events - bucket->events,
				     MAX(counts->ticks, bucket->ticks) - bucket->ticks);

		if (result < 0)
			return result;
		bucket->events = counts->events;
		bucket->ticks = MAX(counts->ticks, bucket->ticks);
	}
	if (counts->judged >= bucket->before_window) {
		bucket->judged = counts->judged;
		bucket->live = counts->live;
		bucket->old_live_max = MIN(bucket->old_live_max, counts->live);
	}
	return 0;
}

int go_buckets_read(struct go_buckets *buckets, struct memory *memory, uint64_t variable,
		    go_gain_function *on_gain, void *context)
{
	uint64_t head;
	size_t torn = 0;
	int result = memory_read_afresh(memory->fd, variable, &head, sizeof(head));

	/* A page from before the head was read might lack the newest bucket. */
	memory_start(memory, memory->fd);
	result = result ?: add_new_buckets(buckets, memory, head);
	for (size_t i = 0; result == 0 && i < buckets->all.count; i++) {
		struct go_bucket *bucket = &buckets->all.items[i];
		struct counts counts;

		result = read_counts(buckets->profile, bucket, memory, &counts);
		if (result == 0 && on_gain)
			result = advance(bucket, &counts, on_gain, context);
		else if (result == 0)
			open_window(bucket, &counts);
		if (result != -EAGAIN)
			continue;
		if (!on_gain)
			bucket->before_window = NOT_YET_READ;
		result = ++torn > TORN_MAX ? -EBADMSG : 0;
	}
	return result;
}
