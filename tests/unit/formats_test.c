#include <stdio.h>
#include <sys/stat.h>

#include "tests/unit/damage.h"
#include "tests/unit/unit.h"
#include "witness/formats/import.h"

/* The system tests' writer makes the recording. */
#define WRITE_RECORDING                                                                \
	"PYTHONPATH=tests/system /usr/bin/python3 -B -c 'import sys, profile_files; "  \
	"chunk = profile_files.sample_recording(); chunk.set(\"period\", \"20 ms\"); " \
	"sys.stdout.buffer.write(bytes(chunk))'"

START_TEST(jfr_refuses_every_cut_and_survives_damage)
{
	auto_buffer struct buffer file = {};
	FILE *writer = popen(WRITE_RECORDING, "re"); /* NOLINT(cert-env33-c) */

	ck_assert_int_eq(buffer_read_fd(&file, fileno(writer), MIB), 0);
	ck_assert_int_eq(pclose(writer), 0);
	assert_refuses_every_cut(&file);
	assert_survives_damage(&file);
}
END_TEST

START_TEST(folded_text_survives_damage)
{
	uint8_t text[] = "\xef\xbb\xbfmain;parse request 3\r\n\n# comment\nmain;;reply\t20.0\n 1";

	assert_survives_damage(&(struct buffer){ text, sizeof(text) - 1 });
}
END_TEST

static int save(const char *folded, const char *extra_axis, struct error *error)
{
	auto_capture struct capture *capture = NULL;

	ck_assert_int_eq(import_bytes("input", folded, strlen(folded), &capture, error), 0);
	if (extra_axis) {
		struct profile *empty;

		ck_assert_int_eq(profile_new(&empty), 0);
		ck_assert_int_eq(capture_add_profile(capture, extra_axis, empty), 0);
	}
	return capture_save(capture, "new/folder", error);
}

static int64_t saved_total(void)
{
	auto_capture struct capture *capture = NULL;
	struct error error;

	ck_assert_int_eq(capture_load("new/folder", &capture, &error), 0);
	return capture_find_axis(capture, "cpu")->profile->magnitudes[0];
}

START_TEST(a_failed_save_leaves_the_earlier_capture_whole)
{
	char folder[] = P_tmpdir "/witness-XXXXXX";
	struct error error;

	ck_assert_int_eq(chdir(mkdtemp(folder)), 0);
	ck_assert_int_eq(save("a 1", NULL, &error), 0);
	ck_assert_int_eq(save("a 2", NULL, &error), 0);
	ck_assert_int_eq(saved_total(), 2);

	ck_assert_int_eq(mkdir("new/folder/lock.pb.gz", 0700), 0);
	ck_assert_int_eq(save("a 3", "lock", &error), -EISDIR);
	ck_assert_str_eq(error.text, "cannot write new/folder/lock.pb.gz: Is a directory");
	ck_assert_int_eq(saved_total(), 2);

	/* A temporary file that was left behind would make this fail. */
	const char *made[] = { "new/folder/lock.pb.gz",
			       "new/folder/cpu.pb.gz",
			       "new/folder/capture.json",
			       "new/folder",
			       "new",
			       folder };

	for (size_t i = 0; i < ARRAY_SIZE(made); i++)
		ck_assert_int_eq(remove(made[i]), 0);
}
END_TEST

UNIT_TESTS("formats", jfr_refuses_every_cut_and_survives_damage, folded_text_survives_damage,
	   a_failed_save_leaves_the_earlier_capture_whole)
