#include "ptop/unwind/snapshot.h"

#include "common/vec.h"
#include "tests/unit/unit.h"

#define STACK 0x7000

static const uint64_t words[KERNEL_DEPTH_MAX + 1] = { 11, 22, 33 };

static void add_section(struct buffer *record, uint32_t kind, const void *bytes, uint32_t size)
{
	struct section section = { kind, size, STACK };

	if (!record->count)
		ck_assert_int_eq(buffer_append(record, &(struct sample_record){ .pid = 42 },
					       sizeof(struct sample_record)),
				 0);
	ck_assert_int_eq(buffer_append(record, &section, sizeof(section)), 0);
	ck_assert_int_eq(buffer_append(record, bytes, size), 0);
}

/* Decodes from a block of exactly that size, so that ASan sees any read past it. */
static int decode(const struct buffer *record, size_t size)
{
	auto_free uint8_t *copy = malloc(size ?: 1);
	struct snapshot snapshot;

	memcpy(copy, record->items, size);
	return snapshot_decode(copy, size, &snapshot);
}

static int decode_section(uint32_t kind, uint32_t size)
{
	auto_buffer struct buffer record = {};

	add_section(&record, kind, words, size);
	return decode(&record, record.count);
}

static void add_usual_sections(struct buffer *record, size_t ends[3])
{
	add_section(record, SECTION_KERNEL_FRAMES, words, 16);
	ends[0] = record->count;
	add_section(record, SECTION_USER_STATE, &(struct user_state){ .stack_top = 99 },
		    sizeof(struct user_state));
	ends[1] = record->count;
	add_section(record, SECTION_STACK, words, 24);
	ends[2] = record->count;
}

START_TEST(a_record_gives_its_sections_and_only_whole_words_of_stack)
{
	auto_buffer struct buffer record = {};
	struct snapshot snapshot;
	uint64_t word = 0;
	size_t ends[3];

	add_usual_sections(&record, ends);
	ck_assert_int_eq(snapshot_decode(record.items, record.count, &snapshot), 0);
	ck_assert(snapshot.header.pid == 42 && snapshot.kernel_depth == 2);
	ck_assert(snapshot.has_user_state && snapshot.user.stack_top == 99);
	ck_assert(snapshot_read(&snapshot, STACK + 16, &word) && word == 33);
	ck_assert(!snapshot_read(&snapshot, STACK + 17, &word));
	ck_assert(!snapshot_read(&snapshot, STACK - 1, &word));
	ck_assert(!snapshot_read(&snapshot, UINT64_MAX, &word));
}
END_TEST

START_TEST(a_record_that_is_cut_inside_a_section_is_refused)
{
	auto_buffer struct buffer record = {};
	size_t ends[3];

	add_usual_sections(&record, ends);
	for (size_t size = 0; size < record.count; size++) {
		bool is_whole = size == sizeof(struct sample_record) || size == ends[0] || size == ends[1];

		ck_assert_int_eq(decode(&record, size), is_whole ? 0 : -EBADMSG);
	}
}
END_TEST

START_TEST(sections_must_have_a_known_kind_and_size)
{
	auto_buffer struct buffer record = {};

	ck_assert_int_eq(decode_section(SECTION_KERNEL_FRAMES, KERNEL_DEPTH_MAX * 8), 0);
	ck_assert_int_eq(decode_section(SECTION_KERNEL_FRAMES, KERNEL_DEPTH_MAX * 8 + 8), -EBADMSG);
	ck_assert_int_eq(decode_section(SECTION_KERNEL_FRAMES, 7), -EBADMSG);
	ck_assert_int_eq(decode_section(SECTION_USER_STATE, 0), 0);
	ck_assert_int_eq(decode_section(SECTION_USER_STATE, 8), -EBADMSG);
	ck_assert_int_eq(decode_section(UINT32_MAX, 8), -EBADMSG);
	for (int count = 1; count <= SNAPSHOT_STACKS_MAX + 1; count++) {
		add_section(&record, SECTION_STACK, words, 8);
		ck_assert_int_eq(decode(&record, record.count), count <= SNAPSHOT_STACKS_MAX ? 0 : -EBADMSG);
	}
}
END_TEST

START_TEST(a_damaged_record_is_decoded_or_refused)
{
	srandom(1);
	for (int round = 0; round < 5000; round++) {
		auto_buffer struct buffer record = {};
		size_t ends[3];

		add_usual_sections(&record, ends);
		for (int i = 0; i < 8; i++)
			record.items[random() % record.count] = random();

		int result = decode(&record, record.count);

		ck_assert(result == 0 || result == -EBADMSG);
	}
}
END_TEST

UNIT_TESTS("snapshot", a_record_gives_its_sections_and_only_whole_words_of_stack,
	   a_record_that_is_cut_inside_a_section_is_refused, sections_must_have_a_known_kind_and_size,
	   a_damaged_record_is_decoded_or_refused)
