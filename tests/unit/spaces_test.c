#include "ptop/worker/spaces.h"

#include "tests/unit/unit.h"

#define NOTHING UINT64_MAX
#define auto_spaces auto_release(spaces_free)

static void queue(struct spaces *spaces, struct space_change change)
{
	ck_assert_int_eq(spaces_queue(spaces, &change), 0);
}

static void map(struct spaces *spaces, uint64_t time_ns, uint32_t pid, uint32_t file, uint64_t start,
		uint64_t end)
{
	queue(spaces,
	      (struct space_change){ time_ns, SPACE_MAPPED, pid, .file = file, .start = start, .end = end });
}

static uint64_t file_at(struct spaces *spaces, uint64_t time_ns, uint32_t pid, uint64_t address)
{
	ck_assert_int_eq(spaces_advance(spaces, time_ns), 0);

	const struct region *region = space_region(spaces_find(spaces, pid), address);

	return region ? region->file : NOTHING;
}

START_TEST(a_change_takes_effect_at_its_time)
{
	auto_spaces struct spaces spaces = {};

	map(&spaces, 10, 1, 7, 100, 200);
	map(&spaces, 20, 1, 8, 100, 200);
	ck_assert_uint_eq(file_at(&spaces, 9, 1, 100), NOTHING);
	ck_assert_uint_eq(file_at(&spaces, 10, 1, 100), 7);
	ck_assert_uint_eq(file_at(&spaces, 19, 1, 199), 7);
	ck_assert_uint_eq(file_at(&spaces, 20, 1, 199), 8);
	ck_assert_uint_eq(file_at(&spaces, 20, 1, 200), NOTHING);
	ck_assert_uint_eq(file_at(&spaces, 20, 2, 100), NOTHING);
}
END_TEST

START_TEST(a_fork_copies_its_parent_and_then_goes_its_own_way)
{
	auto_spaces struct spaces spaces = {};

	queue(&spaces,
	      (struct space_change){ 1, SPACE_MAPPED_PROGRAM, 1, .file = 7, .start = 100, .end = 200 });
	map(&spaces, 1, 2, 9, 300, 400);
	queue(&spaces, (struct space_change){ 2, SPACE_FORKED, 2, 1 });
	queue(&spaces, (struct space_change){ 3, SPACE_CLEARED, 1 });
	ck_assert_uint_eq(file_at(&spaces, 3, 1, 100), NOTHING);
	ck_assert_uint_eq(file_at(&spaces, 3, 2, 100), 7);
	ck_assert_uint_eq(file_at(&spaces, 3, 2, 300), NOTHING);
	ck_assert_uint_eq(spaces_find(&spaces, 2)->program, 7);
	ck_assert_uint_eq(spaces_find(&spaces, 1)->program, FILE_ANONYMOUS);
}
END_TEST

START_TEST(random_mappings_replace_what_they_cover_as_mmap_does)
{
	auto_spaces struct spaces spaces = {};
	struct {
		uint32_t file;
		uint64_t offset;
	} model[64] = {};

	srandom(1);
	for (uint32_t file = 1; file < 500; file++) {
		uint64_t start = random() % 56, end = start + 1 + random() % 8, offset = random() % 1000;

		queue(&spaces, (struct space_change){ file, SPACE_MAPPED, 1, 0, file, start, end, offset });
		ck_assert_int_eq(spaces_advance(&spaces, file), 0);
		for (uint64_t at = 0; at < ARRAY_SIZE(model); at++) {
			const struct region *region = space_region(spaces_find(&spaces, 1), at);

			if (at >= start && at < end) {
				model[at].file = file;
				model[at].offset = offset + at - start;
			}
			ck_assert_uint_eq(region ? region->file : 0, model[at].file);
			ck_assert_uint_eq(region ? region->file_offset + at - region->start : 0,
					  model[at].offset);
		}
	}
}
END_TEST

UNIT_TESTS("spaces", a_change_takes_effect_at_its_time, a_fork_copies_its_parent_and_then_goes_its_own_way,
	   random_mappings_replace_what_they_cover_as_mmap_does)
