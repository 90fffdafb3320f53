#include <stdio.h>
#include <sys/mman.h>

#include "common/allowlist.h"
#include "common/axis.h"
#include "tests/unit/unit.h"

#define auto_list auto_release(allowlist_freep)
#define ONE(members) "{\"targets\": [{\"workload\": \"ok\"}, {" members "}]}"

static struct error error;

static int read_bytes(const char *bytes, size_t size, struct allowlist **ret)
{
	auto_close int fd = memfd_create("list", 0);

	ck_assert_int_eq(pwrite(fd, bytes, size, 0), size);
	return allowlist_read(fd, "/etc/t.json", ret, &error);
}

static int read_text(const char *text, struct allowlist **ret)
{
	return read_bytes(text, strlen(text), ret);
}

START_TEST(allowlist_reads_every_pin_through_a_bom_and_crlf)
{
	auto_list struct allowlist *list = NULL;

	ck_assert_int_eq(read_text("\xef\xbb\xbf\r\n{\"targets\": [\r\n{\"workload\": \"api\"},\r\n\r\n"
				   "{\"workload\": \"api\", \"namespace\": \"prod\", \"exe\": \"/opt/api\", "
				   "\"uid\": 0, \"cgroup\": \"/a.slice\", \"cmdline\": \" -p 80 \"}]}\r\n",
				   &list),
			 0);
	ck_assert_int_eq(list->entries.count, 2);

	const struct allowlist_entry *bare = list->entries.items, *pinned = bare + 1;

	ck_assert(!bare->namespace && !bare->exe && !bare->cgroup && !bare->cmdline && !bare->has_uid);
	ck_assert_str_eq(pinned->namespace, "prod");
	ck_assert_str_eq(pinned->exe, "/opt/api");
	ck_assert_str_eq(pinned->cgroup, "/a.slice");
	ck_assert_str_eq(pinned->cmdline, " -p 80 ");
	ck_assert(pinned->has_uid && pinned->uid == 0);

	ck_assert_int_eq(allowlist_require(list, "api", "/etc/t.json", &error), 0);
	ck_assert_int_eq(allowlist_require(list, "ap", "/etc/t.json", &error), -EACCES);
	assert_contains(error.text, "workload 'ap' is not listed in /etc/t.json");
}
END_TEST

START_TEST(allowlist_reads_what_continuous_mode_needs)
{
	auto_list struct allowlist *list = NULL;

	ck_assert_int_eq(
		read_text(
			"{\"targets\": [{\"workload\": \"a\", \"continuous\": false}, {\"workload\": \"b\", "
			"\"continuous\": true, \"version_env\": \"V\"}, {\"workload\": \"c\", \"continuous\": "
			"{\"hz\": 1000, \"axes\": [\"io\"]}, \"capture_on_deploy\": true}]}",
			&list),
		0);

	const struct allowlist_entry *entries = list->entries.items;

	ck_assert(!allowlist_entry_is_watched(&entries[0]) && !entries[0].hz);
	ck_assert(entries[1].hz == 19 && entries[1].axes == AXIS_BIT(AXIS_CPU) &&
		  equals(entries[1].version_env, "V"));
	ck_assert(entries[2].hz == 1000 && entries[2].axes == AXIS_BIT(AXIS_IO) &&
		  entries[2].captures_on_deploy);
}
END_TEST

START_TEST(allowlist_refusals_name_the_key_and_the_place)
{
	static const char *const cases[][2] = {
		{ " \r\n", "the file is empty" },
		{ "[]", "must be an object" },
		{ "{}", "\"targets\" is missing" },
		{ "{\"targets\": []}", "\"targets\" is empty" },
		{ "{\"targets\": {}}", "\"targets\" must be a list" },
		{ "{\"targets\": \"*\"}", "\"targets\" is a wildcard" },
		{ "{\"targets\": [\"*\"]}", "targets[0]: a wildcard is refused" },
		{ "{\"targets\": [\"api\"]}", "targets[0]: must be an object" },
		{ "{\"all\": true}", "unknown key \"all\" at the top level" },
		{ ONE("\"labels\": \"route\""), "targets[1]: \"labels\" must be a list of at most 8 keys" },
		{ ONE("\"labels\": [\"route\", \"*\"]"), "targets[1]: labels[1] has a wildcard" },
		{ ONE("\"labels\": [\"batch\"]"), "labels[0] is a label that Witness sets itself" },
		{ ONE("\"labels\": [1]"), "labels[0] must be a string" },
		{ ONE(""), "targets[1]: \"workload\" is missing" },
		{ ONE("\"Workload\": \"a\""), "targets[1]: unknown key \"Workload\"" },
		{ ONE("\"workload\": \"*\""), "targets[1]: \"workload\" has a wildcard" },
		{ ONE("\"namespace\": \"prod-?\""), "targets[1]: \"namespace\" has a wildcard" },
		{ ONE("\"workload\": \"\""), "targets[1]: \"workload\" is empty" },
		{ ONE("\"cmdline\": \" \""), "targets[1]: \"cmdline\" is empty" },
		{ ONE("\"workload\": \"a \""), "targets[1]: \"workload\" starts or ends with a space" },
		{ ONE("\"workload\": \"a\\n\""), "targets[1]: \"workload\" has a control character" },
		{ ONE("\"workload\": \"/bin/a\""), "targets[1]: \"workload\" must be a name" },
		{ ONE("\"exe\": \"a\""), "targets[1]: \"exe\" must start with /" },
		{ ONE("\"exe\": null"), "targets[1]: \"exe\" must be a string" },
		{ ONE("\"uid\": \"0\""), "targets[1]: \"uid\" must be a whole number" },
		{ ONE("\"uid\": -1"), "targets[1]: \"uid\" must be a whole number" },
		{ ONE("\"uid\": 4294967295"), "targets[1]: \"uid\" must be a whole number" },
		{ ONE("\"continuous\": \"true\""),
		  "targets[1]: \"continuous\" must be true, false or an object" },
		{ ONE("\"continuous\": {\"rate\": 1}"),
		  "continuous: unknown key \"rate\"; the keys are hz and axes" },
		{ ONE("\"continuous\": {\"hz\": 1001}"),
		  "continuous: \"hz\" must be a whole number from 1 to 1000" },
		{ ONE("\"continuous\": {\"axes\": []}"),
		  "continuous: \"axes\" must be a list of one or more of cpu," },
		{ ONE("\"continuous\": {\"axes\": [\"heap\"]}"),
		  "continuous: \"axes\"[0] must be cpu, offcpu," },
		{ ONE("\"capture_on_deploy\": 1"),
		  "targets[1]: \"capture_on_deploy\" must be true or false" },
		{ ONE("\"version_file\": \"VERSION\""), "targets[1]: \"version_file\" must start with /" },
		{ ONE("\"version_env\": \"$V\""),
		  "targets[1]: \"version_env\" must be a variable's bare name" },
		{ ONE("\"version_env\": \"V\", \"version_file\": \"/V\""), "or \"version_env\", not both" },
		{ ONE("\n\"uid\": 1, \"uid\": 2"),
		  "line 2, column 15: not valid JSON: duplicate object key near '\"uid\"'" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct allowlist *list = NULL;

		ck_assert_int_eq(read_text(cases[i][0], &list),
				 strstr(cases[i][1], "\"targets\" is empty") ? -ENODATA : -EINVAL);
		ck_assert_ptr_null(list);
		ck_assert(starts_with(error.text, "/etc/t.json: "));
		assert_contains(error.text, cases[i][1]);
	}
}
END_TEST

START_TEST(allowlist_does_not_quote_a_file_that_is_no_list)
{
	struct allowlist *list;

	ck_assert_int_eq(read_text("secret:x:0", &list), -EINVAL);
	ck_assert_str_eq(error.text, "/etc/t.json: line 1, column 6: not valid JSON: invalid token");
	ck_assert_int_eq(read_bytes("\xff\xfe{\0}\0", 6, &list), -EINVAL);
	assert_contains(error.text, "save it as UTF-8");
}
END_TEST

START_TEST(allowlist_limits_names_and_size)
{
	auto_list struct allowlist *list = NULL;
	auto_free char *text = calloc(1, MIB + 1);

	sprintf(text, ONE("\"workload\": \"%0*d\""), WORKLOAD_NAME_MAX + 1, 0);
	ck_assert_int_eq(read_text(text, &list), -EINVAL);
	assert_contains(error.text, "\"workload\" is too long");

	int length = sprintf(text, ONE("\"workload\": \"%0*d\""), WORKLOAD_NAME_MAX, 0);

	memset(text + length, ' ', MIB + 1 - length);
	ck_assert_int_eq(read_bytes(text, MIB + 1, &list), -EFBIG);
	ck_assert_int_eq(read_bytes(text, MIB, &list), 0);
}
END_TEST

UNIT_TESTS("allowlist", allowlist_reads_every_pin_through_a_bom_and_crlf,
	   allowlist_reads_what_continuous_mode_needs, allowlist_refusals_name_the_key_and_the_place,
	   allowlist_does_not_quote_a_file_that_is_no_list, allowlist_limits_names_and_size)
