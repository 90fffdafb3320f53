#include <sys/mman.h>

#include "ptop/runtimes/go_buckets.h"
#include "tests/unit/unit.h"

/* A made-up address space, whose addresses are offsets in a file. */
#define SPACE_SIZE (64 * MIB)
#define HEAD 8
#define FIRST 4000 /* so that a bucket lies across two pages */
#define SIZE 1024
#define PC 0x401000
#define HASH 0x2419c44be4fa /* the runtime's, for that stack and size */

struct cycle {
	uint64_t allocations, frees, allocated_bytes, freed_bytes;
};

struct bucket {
	uint64_t next_in_hash, next, type, hash, size, depth, pc;
	struct cycle published, future[3];
};

static uint8_t *space;
static struct bucket *made;
static struct memory memory;
static struct go_buckets buckets;
static uint64_t gained;

static struct cycle cycle(uint64_t allocations, uint64_t frees)
{
	return (struct cycle){ allocations, frees, allocations * SIZE, frees * SIZE };
}

static uint64_t address_of(size_t index)
{
	return FIRST + index * sizeof(struct bucket);
}

static void set_head(uint64_t address)
{
	memcpy(space + HEAD, &address, sizeof(address));
}

static void make_list(size_t count)
{
	for (size_t i = 0; i < count; i++)
		made[i] = (struct bucket){ 0, i ? address_of(i - 1) : 0, 1, HASH, SIZE, 1, PC };
	set_head(address_of(count - 1));
}

static void start(size_t count)
{
	int fd = memfd_create("space", 0);

	ck_assert_int_eq(ftruncate(fd, SPACE_SIZE), 0);
	space = mmap(NULL, SPACE_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	made = (struct bucket *)(space + FIRST);
	memory_start(&memory, fd);
	make_list(count);
}

static int on_gain(void *context, struct go_bucket *bucket, uint64_t events, uint64_t ticks)
{
	(void)context, (void)bucket;
	gained += events + ticks;
	return 0;
}

static int open_window(void)
{
	return go_buckets_read(&buckets, &memory, HEAD, NULL, NULL);
}

static int read_again(void)
{
	return go_buckets_read(&buckets, &memory, HEAD, on_gain, NULL);
}

START_TEST(gains_include_unpublished_cycles_and_new_buckets)
{
	start(2);
	set_head(address_of(0));
	made[0].published = cycle(100, 90);
	ck_assert_int_eq(open_window(), 0);
	made[0].future[2] = cycle(5, 0);
	made[1].future[0] = cycle(7, 0);
	set_head(address_of(1));
	ck_assert_int_eq(read_again(), 0);
	ck_assert_uint_eq(gained, 12);
	ck_assert_int_eq(read_again(), 0);
	ck_assert_uint_eq(gained, 12);
}
END_TEST

START_TEST(survivors_are_neither_garbage_nor_older_than_the_window)
{
	start(1);
	made->published = cycle(100, 90);
	made->future[1] = cycle(20, 0);
	ck_assert_int_eq(open_window(), 0);
	made->future[2] = cycle(500, 0);
	ck_assert_int_eq(read_again(), 0);
	ck_assert_uint_eq(go_bucket_survivors(buckets.all.items), 0);
	made->future[1] = made->future[2] = cycle(0, 0);
	made->published = cycle(620, 605);
	ck_assert_int_eq(read_again(), 0);
	ck_assert_uint_eq(go_bucket_survivors(buckets.all.items), 0);
	made->published = cycle(700, 645);
	ck_assert_int_eq(read_again(), 0);
	ck_assert_uint_eq(go_bucket_survivors(buckets.all.items), 40);
}
END_TEST

START_TEST(a_torn_record_waits_for_the_next_reading)
{
	start(1);
	made->published = cycle(100, 0);
	made->published.allocations++;
	ck_assert_int_eq(open_window(), 0);
	made->published = cycle(101, 0);
	ck_assert_int_eq(read_again(), 0);
	made->future[0].allocations = 3;
	ck_assert_int_eq(read_again(), 0);
	ck_assert_uint_eq(gained, 0);
	made->future[0] = cycle(3, 0);
	ck_assert_int_eq(read_again(), 0);
	ck_assert_uint_eq(gained, 3);
}
END_TEST

START_TEST(counts_that_cannot_be_true_are_refused)
{
	const struct cycle absurd[] = { cycle(UINT64_MAX / 2, 0), cycle(1, 2), { 1, 0, 1, 0 } };

	start(10);
	for (size_t kind = 0; kind < ARRAY_SIZE(absurd); kind++) {
		for (size_t i = 0; i < 10; i++)
			made[i].published = absurd[kind];
		ck_assert_int_eq(read_again(), -EBADMSG);
	}
	ck_assert_uint_eq(gained, 0);
}
END_TEST

START_TEST(a_list_that_is_not_the_runtimes_is_refused)
{
	start(100);

	const struct {
		uint64_t *field, value;
		int error;
	} damages[] = {
		{ &made[0].next, address_of(60), -EBADMSG },
		{ &made[5].next, address_of(5), -EBADMSG },
		{ &made[5].next, UINT64_MAX - 7, -EFAULT },
		{ &made[5].next, address_of(4) + 1, -EBADMSG },
		{ &made[5].depth, UINT64_MAX, -EBADMSG },
		{ &made[5].depth, GO_DEPTH_MAX, -EBADMSG },
		{ &made[5].type, 2, -EBADMSG },
		{ &made[5].pc, PC + 1, -EBADMSG },
		{ &made[5].size, UINT64_MAX, -EBADMSG },
	};

	for (size_t i = 0; i < ARRAY_SIZE(damages); i++) {
		*damages[i].field = damages[i].value;
		ck_assert_int_eq(read_again(), damages[i].error);
		ck_assert_uint_eq(buckets.all.count, 0);
		make_list(100);
	}
	ck_assert_int_eq(read_again(), 0);
	set_head(address_of(50));
	ck_assert_int_eq(read_again(), -EBADMSG);
	ck_assert_uint_eq(buckets.all.count, 100);
}
END_TEST

START_TEST(a_list_has_a_limit)
{
	start(GO_BUCKETS_MAX + 1);
	set_head(address_of(GO_BUCKETS_MAX - 1));
	ck_assert_int_eq(read_again(), 0);
	set_head(address_of(GO_BUCKETS_MAX));
	ck_assert_int_eq(read_again(), -E2BIG);
}
END_TEST

START_TEST(the_last_reading_outlasts_the_process)
{
	start(1);
	made->published = cycle(9, 2);
	ck_assert_int_eq(read_again(), 0);
	ck_assert_int_eq(ftruncate(memory.fd, 0), 0);
	ck_assert_int_eq(read_again(), -ESRCH);
	ck_assert_uint_eq(buckets.all.items->live, 7);
}
END_TEST

START_TEST(random_damage_ends_in_a_known_way)
{
	unsigned short seed[3] = { 1, 2, 3 };

	start(20);
	for (int round = 0; round < 5000; round++) {
		make_list(20);
		for (int i = 0; i < 3; i++)
			((uint8_t *)made)[nrand48(seed) % (20 * sizeof(*made))] = nrand48(seed);
		vec_free(&buckets.all);
		buckets.head = 0;

		int result = read_again();

		ck_assert(result == 0 || result == -EBADMSG || result == -EFAULT || result == -ESRCH);
		ck_assert_uint_le(buckets.all.count, 20);
	}
	ck_assert_uint_eq(gained, 0);
}
END_TEST

UNIT_TESTS("go_buckets", gains_include_unpublished_cycles_and_new_buckets,
	   survivors_are_neither_garbage_nor_older_than_the_window, a_torn_record_waits_for_the_next_reading,
	   counts_that_cannot_be_true_are_refused, a_list_that_is_not_the_runtimes_is_refused,
	   a_list_has_a_limit, the_last_reading_outlasts_the_process, random_damage_ends_in_a_known_way)
