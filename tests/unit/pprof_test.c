#include <stdio.h>

#include "common/arena.h"
#include "common/gzip.h"
#include "common/pprof.h"
#include "tests/unit/damage.h"
#include "tests/unit/unit.h"
#include "witness/formats/staged_file.h"

#define CPP_NAME "std::vector<int>::at(unsigned long)"

static struct profile *empty_profile(void)
{
	struct profile *profile;

	ck_assert_int_eq(profile_new(&profile), 0);
	profile_add_type(profile, "samples", "count");
	profile_add_type(profile, "cpu", "nanoseconds");
	profile->period_type = profile->types[1];
	profile->period = 10;
	profile->time_ns = 20;
	profile->duration_ns = 30;
	return profile;
}

static struct profile *full_profile(void)
{
	struct profile *profile = empty_profile();
	uint32_t name = profile_add_string(profile, CPP_NAME), file = profile_add_string(profile, "a.cc");
	uint32_t binary = profile_add_mapping(profile, "/no/such/app", "0123");
	uint32_t kernel = profile_add_mapping(profile, MAPPING_KERNEL, "");
	struct profile_line lines[] = {
		{ profile_add_function(profile, &(struct profile_function){ name, 0, file, 3 }), 5 },
		{ profile_add_function(profile, &(struct profile_function){ file, name, file, 7 }), 9 },
	};
	uint32_t stack[] = {
		profile_add_location(profile, binary, 0x123456, lines, ARRAY_SIZE(lines)),
		profile_add_location(profile, kernel, UINT64_MAX - 1, NULL, 0),
		profile_add_named_location(profile, PROFILE_NO_MAPPING, "root", 4),
	};
	struct profile_label labels[] = { { file, name, 0 }, { name, 0, 0 } };

	profile_add_sample(profile, stack, ARRAY_SIZE(stack), profile_add_labels(profile, labels, 2),
			   (const int64_t[]){ 1, 10 });
	profile_add_sample(profile, NULL, 0, PROFILE_NO_LABELS, (const int64_t[]){ 0, -2 });
	return profile;
}

static void assert_same_table(const struct intern *a, const struct intern *b)
{
	ck_assert_uint_eq(a->keys.count, b->keys.count);
	ck_assert_mem_eq(a->keys.items, b->keys.items, a->keys.count);
}

START_TEST(pprof_reads_back_all_that_it_wrote)
{
	auto_profile struct profile *written = full_profile();
	auto_profile struct profile *read = NULL;
	auto_buffer struct buffer bytes = {};
	struct error error;

	written->default_type = 0;
	ck_assert_int_eq(pprof_encode(written, &bytes), 0);
	ck_assert_int_eq(pprof_decode(bytes.items, bytes.count, &read, &error), 0);
	ck_assert_mem_eq(written, read, offsetof(struct profile, strings));
	assert_same_table(&written->strings, &read->strings);
	assert_same_table(&written->mappings, &read->mappings);
	assert_same_table(&written->functions, &read->functions);
	assert_same_table(&written->locations, &read->locations);
	assert_same_table(&written->label_sets, &read->label_sets);
	assert_same_table(&written->samples, &read->samples);
	ck_assert_mem_eq(written->values.items, read->values.items, 4 * sizeof(int64_t));
}
END_TEST

/* What `go tool pprof` prints, warnings included. */
static char *ask_go(const struct profile *profile)
{
	auto_release(staged_file_free) struct staged_file file = {};
	auto_buffer struct buffer bytes = {};
	struct buffer output = {};
	struct error error;

	ck_assert_int_eq(pprof_encode(profile, &bytes), 0);
	ck_assert_int_eq(
		staged_file_write(&file, P_tmpdir "/witness-pprof", bytes.items, bytes.count, &error), 0);
	setenv("PROFILE", file.temporary, 1);

	FILE *go = popen("go tool pprof -top \"$PROFILE\" 2>&1", "re"); /* NOLINT(cert-env33-c) */

	ck_assert_int_eq(buffer_read_fd(&output, fileno(go), MIB), 0);
	ck_assert_msg(pclose(go) == 0, "%s", output.items);
	return (char *)output.items;
}

START_TEST(go_opens_our_files_and_leaves_their_names_alone)
{
	auto_profile struct profile *full = full_profile();
	auto_profile struct profile *empty = empty_profile();
	uint32_t name = profile_add_string(full, "f(int)");
	struct profile_line line = { profile_add_function(full, &(struct profile_function){ name, name }) };
	uint32_t location = profile_add_location(full, 0, 1, &line, 1);

	profile_add_sample(full, &location, 1, PROFILE_NO_LABELS, (const int64_t[]){ 1, 10 });

	auto_free char *full_output = ask_go(full);
	auto_free char *empty_output = ask_go(empty);

	ck_assert_msg(starts_with(full_output, "File: app\nBuild ID: 0123\nType: cpu\n"), "%s", full_output);
	assert_contains(full_output, " " CPP_NAME " (inline)\n");
	assert_contains(full_output, " f(int)\n");
	ck_assert_msg(starts_with(empty_output, "Type: cpu\n"), "%s", empty_output);
}
END_TEST

START_TEST(pprof_refuses_every_cut_and_survives_damage)
{
	auto_profile struct profile *profile = full_profile();
	auto_buffer struct buffer packed = {};
	auto_buffer struct buffer plain = {};
	struct error error;

	ck_assert_int_eq(pprof_encode(profile, &packed), 0);
	ck_assert_int_eq(gzip_decompress(packed.items, packed.count, MIB, &plain, &error), 0);
	assert_refuses_every_cut(&packed);
	assert_refuses_every_cut(&plain);
	assert_survives_damage(&plain);
}
END_TEST

START_TEST(arena_gives_no_more_than_its_limit)
{
	auto_arena struct arena arena = { .limit = 100 * KIB };

	for (size_t i = 0; i < 100; i++)
		memset(arena_allocate(&arena, KIB - 1), 0, KIB - 1);
	ck_assert(!arena.exhausted);
	ck_assert_ptr_null(arena_allocate(&arena, 1));
	ck_assert_ptr_null(arena_allocate(&arena, SIZE_MAX));
	ck_assert(arena.exhausted);
}
END_TEST

UNIT_TESTS("pprof", pprof_reads_back_all_that_it_wrote, go_opens_our_files_and_leaves_their_names_alone,
	   pprof_refuses_every_cut_and_survives_damage, arena_gives_no_more_than_its_limit)
