/*
 * Which hits get a stack. Each is kept with a chance that depends only on the past and on its own size, and
 * then weighs the inverse of that chance, so sums are unbiased. Rare kinds are all kept.
 */
#pragma once

#include "bpf/record.h"
#include "bpf/ring.h"

#define EPOCH_SHIFT 30 /* about a second */
#define CHANCE_SHIFT 24
#define CERTAIN (1ULL << CHANCE_SHIFT)
#define WEIGHED_SIZE_MAX (1ULL << 26)
#define SWEEP_QUOTA_FACTOR 4
#define STRATA 1024
#define CROWDED_RING_DIVISOR 16

/* Hits of one source to keep in an epoch; under 8192, for the arithmetic. The monitor sets it. */
__u32 snapshot_quota;
const volatile __u64 thinning_seed;

/* CPUs race on all but `position`. That blurs a chance, which the weight still matches. */
struct thinner {
	__u64 epoch, position;
	__u64 count, size, last_count, last_size;
};

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, SOURCE_COUNT + 2 * STRATA);
	__type(key, __u32);
	__type(value, struct thinner);
} thinners SEC(".maps");

static __always_inline __u64 scramble(__u64 value)
{
	value = (value ^ value >> 32) * 0x9e3779b97f4a7c15;
	return (value ^ value >> 29) * 0xbf58476d1ce4e5b9 >> 32;
}

/* Hits lie end to end on a line, each as long as its chance, and one random point is picked in every unit. */
static __always_inline __u64 picks_before(__u64 position, __u32 key)
{
	__u64 unit = position >> CHANCE_SHIFT;

	return unit + ((position & (CERTAIN - 1)) >
		       (scramble(unit ^ thinning_seed ^ (__u64)key << 40) & (CERTAIN - 1)));
}

/* The hit's new weight, or 0. Global, so that the verifier walks it once. */
__noinline __u64 thin_by(__u32 key, __u64 weight, __u64 size, __u64 quota)
{
	struct thinner *thinner = bpf_map_lookup_elem(&thinners, &key);
	__u64 epoch = bpf_ktime_get_ns() >> EPOCH_SHIFT;

	if (!thinner)
		return 0;
	if (thinner->epoch != epoch) {
		thinner->last_count = thinner->epoch + 1 == epoch ? thinner->count : 0;
		thinner->last_size = thinner->epoch + 1 == epoch ? thinner->size : 0;
		thinner->count = thinner->size = 0;
		thinner->epoch = epoch;
	}
	size = size < WEIGHED_SIZE_MAX ? size : WEIGHED_SIZE_MAX;

	__u64 count = ++thinner->count, total = thinner->size += size;

	count = count > thinner->last_count ? count : thinner->last_count;
	total = total > thinner->last_size ? total : thinner->last_size;

	__u64 by_count = (quota << CHANCE_SHIFT) / (count ?: 1) + (quota > 0);
	__u64 by_size = (quota * size << CHANCE_SHIFT) / (total ?: 1);
	__u64 chance = by_count > by_size ? by_count : by_size;

	if (chance >= CERTAIN)
		return weight;

	__u64 position = __sync_fetch_and_add(&thinner->position, chance);
	__u64 picks = picks_before(position + chance, key) - picks_before(position, key);

	return !picks ? 0 : picks * (weight * ((CERTAIN << 10) / chance) >> 10);
}

static __always_inline __u64 thin(enum source source, __u64 weight)
{
	bool crowded = bpf_ringbuf_query(&samples, BPF_RB_AVAIL_DATA) > 2 * wakeup_bytes;

	/* Sweeps are already spaced out by what they cost. */
	__u64 quota = snapshot_quota * (source == SOURCE_WAIT ? SWEEP_QUOTA_FACTOR : 1);

	return thin_by(source, weight, 0, quota / (crowded ? CROWDED_RING_DIVISOR : 1));
}

/* For syscalls and the heap, where a flood of one kind must not hide a trickle of another. */
static __always_inline __u64 thin_in_stratum(enum source source, __u32 stratum, __u64 weight, __u64 size)
{
	__u32 key = SOURCE_COUNT + (source == SOURCE_HEAP ? STRATA : 0) + stratum % STRATA;

	weight = thin_by(key, weight, size, snapshot_quota / 2);
	return weight ? thin(source, weight) : 0;
}
