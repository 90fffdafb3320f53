#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "tests/unit/scratch.h"
#include "tests/unit/unit.h"
#include "witness/store/spool.h"

#define auto_spool auto_release(spool_closep)
#define auto_entry auto_release(spool_entry_release)
#define auto_scratch auto_release(scratch_leave)
#define RACED_ENTRIES 50

static struct error error, drops;

static void note_drop(void *context __attribute__((unused)), const char *label, const char *why)
{
	error_format(&drops, "%s%s: %s;", drops.text, label, why);
}

static struct spool *open_spool(size_t entries_max, size_t bytes_max)
{
	struct spool *spool;

	*drops.text = '\0';
	ck_assert_msg(spool_open("a/spool", &(struct spool_settings){ entries_max, bytes_max, note_drop },
				 &spool, &error) == 0,
		      "%s", error.text);
	return spool;
}

static void add(struct spool *spool, const char *text)
{
	ck_assert_int_eq(spool_add(spool, text, text, strlen(text), &error), 0);
}

static void assert_holds(struct spool *spool, const char *expected)
{
	struct error all = {};

	for (uint64_t after = 0;;) {
		auto_entry struct spool_entry entry = {};

		if (spool_peek(spool, after, &entry, &error) != 1)
			break;
		ck_assert_str_eq(entry.label, (const char *)entry.bytes.items);
		error_format(&all, "%s%s ", all.text, entry.label);
		after = entry.number;
	}
	ck_assert_str_eq(all.text, expected);
	ck_assert_int_eq(poll(&(struct pollfd){ spool_fd(spool), POLLIN }, 1, 0), *expected != '\0');
}

static void overwrite(const char *path, const char *text)
{
	auto_close int fd = open(path, O_WRONLY | O_CLOEXEC);

	ck_assert_int_gt(dprintf(fd, "%s", text), 0);
}

START_TEST(entries_keep_their_order_across_a_restart)
{
	auto_scratch struct scratch scratch = scratch_enter();
	auto_spool struct spool *spool = open_spool(100, KIB);

	assert_holds(spool, "");
	add(spool, "z");
	add(spool, "y");
	add(spool, "x");
	spool_remove(spool, 2);
	spool_remove(spool, 2);
	spool_close(spool);
	spool = open_spool(100, KIB);
	add(spool, "w");
	assert_holds(spool, "z x w ");
	for (uint64_t number = 1; number <= 4; number++)
		spool_remove(spool, number);
	assert_holds(spool, "");
	ck_assert_str_eq(drops.text, "");
}
END_TEST

START_TEST(either_limit_drops_the_oldest_and_says_so)
{
	auto_scratch struct scratch scratch = scratch_enter();
	auto_spool struct spool *spool = open_spool(2, 5);

	add(spool, "a");
	add(spool, "b");
	add(spool, "c");
	assert_holds(spool, "b c ");
	ck_assert_int_eq(spool_add(spool, "big", "123456", 6, &error), -EFBIG);
	ck_assert_int_eq(spool_add(spool, "../up", "1", 1, &error), -EINVAL);
	assert_holds(spool, "b c ");
	add(spool, "12345");
	assert_holds(spool, "12345 ");
	ck_assert_str_eq(drops.text, "a: the spool is full;b: the spool is full;c: the spool is full;");
}
END_TEST

START_TEST(a_damaged_entry_is_dropped_and_the_rest_go_on)
{
	auto_scratch struct scratch scratch = scratch_enter();
	auto_spool struct spool *spool = open_spool(100, KIB);

	add(spool, "changed");
	add(spool, "cut");
	add(spool, "whole");
	overwrite("a/spool/0000000000000001-changed", "C");
	ck_assert_int_eq(truncate("a/spool/0000000000000002-cut", 2), 0);
	assert_holds(spool, "whole ");
	ck_assert_str_eq(drops.text,
			 "changed: its file in the spool is damaged;cut: its file in the spool is damaged;");
}
END_TEST

START_TEST(a_second_process_and_a_newer_format_are_refused)
{
	auto_scratch struct scratch scratch = scratch_enter();
	struct spool *spool = open_spool(100, KIB);
	const struct spool_settings settings = { 1, 1 };
	int status;

	add(spool, "kept");
	if (fork() == 0)
		_exit(spool_open("a/spool", &settings, &spool, &error) != -EBUSY);
	ck_assert(wait(&status) > 0 && status == 0);
	spool_close(spool);
	overwrite("a/spool/format", "2");
	ck_assert_int_eq(spool_open("a/spool", &settings, &spool, &error), -EPROTONOSUPPORT);
	ck_assert_str_eq(error.text,
			 "a/spool has format 2, and this witness reads up to format 1; use a newer witness");
	ck_assert_int_eq(access("a/spool/0000000000000001-kept", F_OK), 0);
}
END_TEST

static void *produce(void *spool)
{
	for (int i = 0; i < RACED_ENTRIES; i++)
		spool_add(spool, "n", &i, sizeof(i), &(struct error){});
	return NULL;
}

START_TEST(one_thread_takes_what_another_adds)
{
	auto_scratch struct scratch scratch = scratch_enter();
	auto_spool struct spool *spool = open_spool(RACED_ENTRIES, KIB);
	pthread_t producer;

	ck_assert_int_eq(pthread_create(&producer, NULL, produce, spool), 0);
	for (int i = 0; i < RACED_ENTRIES; i++) {
		auto_entry struct spool_entry entry = {};

		poll(&(struct pollfd){ spool_fd(spool), POLLIN }, 1, -1);
		ck_assert_int_eq(spool_peek(spool, 0, &entry, &error), 1);
		ck_assert_mem_eq(entry.bytes.items, &i, sizeof(i));
		spool_remove(spool, entry.number);
	}
	pthread_join(producer, NULL);
}
END_TEST

UNIT_TESTS("spool", entries_keep_their_order_across_a_restart, either_limit_drops_the_oldest_and_says_so,
	   a_damaged_entry_is_dropped_and_the_rest_go_on, a_second_process_and_a_newer_format_are_refused,
	   one_thread_takes_what_another_adds)
