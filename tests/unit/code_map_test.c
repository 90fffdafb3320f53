#include <sys/mman.h>

#include "ptop/channel.h"
#include "ptop/runtimes/jit/code_file.h"
#include "ptop/runtimes/jit/code_name.h"
#include "ptop/runtimes/jit/perf_map.h"
#include "tests/unit/unit.h"

#define NONE "(none)"
#define NOW UINT64_MAX
#define auto_map auto_release(code_map_free)
#define PUT(out, type, ...) \
	ck_assert(!buffer_append(out, (type[]){ __VA_ARGS__ }, sizeof((type[]){ __VA_ARGS__ })))

static const char *name_at(const struct code_map *map, uint64_t address, uint64_t time_ns)
{
	const struct code *code = code_map_find(map, address, time_ns);

	return code ? intern_key(&map->strings, code->function) : NONE;
}

static size_t read_text(struct code_map *map, const char *text, uint64_t earliest_ns, uint64_t latest_ns)
{
	struct reader in = reader_over(text, strlen(text));

	ck_assert_int_eq(perf_map_read(&in, (struct code_time){ earliest_ns, latest_ns }, map), 0);
	return reader_left(&in);
}

START_TEST(perf_map_takes_lines_as_they_are_written)
{
	auto_map struct code_map map = {};

	ck_assert_uint_eq(
		read_text(&map,
			  "\xef\xbb\xbf"
			  "1000 10 a b\r\n\n0x20F8\t0x10  c \nnoise\n3000 10\n3000 0 empty\n-1 5 x\n"
			  "3000 ffffffffff huge\n100000 20000 large\n4000 10 ha",
			  0, 0),
		strlen("4000 10 ha"));
	ck_assert_str_eq(name_at(&map, 0xfff, NOW), NONE);
	ck_assert_str_eq(name_at(&map, 0x100f, NOW), "a b");
	ck_assert_str_eq(name_at(&map, 0x1010, NOW), NONE);
	ck_assert_str_eq(name_at(&map, 0x2107, NOW), "c");
	ck_assert_str_eq(name_at(&map, 0x11ffff, NOW), "large");
	ck_assert_uint_eq(map.all.count, 3);
}
END_TEST

START_TEST(perf_map_gives_no_name_while_two_are_possible)
{
	auto_map struct code_map map = {};

	read_text(&map, "1000 1000 old\n5000 10 JS:~same\n", 0, 10);
	read_text(&map, "1010 10 new\n5000 10 JS:*same\n6000 10 only\n", 20, 30);
	ck_assert_str_eq(name_at(&map, 0x1010, 15), "old");
	ck_assert_str_eq(name_at(&map, 0x1010, 25), NONE);
	ck_assert_str_eq(name_at(&map, 0x1010, 30), "new");
	ck_assert_str_eq(name_at(&map, 0x5000, 25), "same");
	ck_assert_str_eq(name_at(&map, 0x6000, 25), "only");
}
END_TEST

START_TEST(names_are_the_same_in_every_tier_and_run)
{
	static const struct {
		const char *written, *function, *file;
		uint32_t line;
	} cases[] = {
		{ "JS:*get total file:///my srv/cart.js:12:7", "get total", "/my srv/cart.js", 12 },
		{ "LazyCompile:~ node:fs:3", "(anonymous)", "node:fs", 3 },
		{ "JS:o+open a.js:1:1", "open", "a.js", 1 },
		{ "JS:total-3-turbofan", "total", "" },
		{ "instance class [System.Runtime]System.String[] [Shop] A.Cart::Total(int32)[Tier1OSR]",
		  "A.Cart::Total", "" },
		{ "stub<17> GenerateResolveStub", "GenerateResolveStub", "" },
		{ "$cart:total/1-CodeInfoPrologue", "cart:total/1", "" },
		{ "julia_total_2_1234", "total_2", "" },
		{ "jfptr_total_1235", "jfptr_total", "" },
		{ "wasm[0]::function[12]::total", "total", "" },
		{ "wasm[0]::function[12]", "wasm[0]::function[12]", "" },
		{ "py::Cart.total:/srv/cart.py", "Cart.total", "/srv/cart.py" },
		{ "plain [name]_12", "plain [name]_12", "" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		auto_free char *text = strdup(cases[i].written);
		struct code_name name = code_name_parse(text);

		ck_assert_str_eq(name.function, cases[i].function);
		ck_assert_str_eq(name.file, cases[i].file);
		ck_assert_uint_eq(name.start_line, cases[i].line);
		for (size_t length = 0; length < strlen(cases[i].written); length++) {
			auto_free char *cut = strndup(cases[i].written, length);

			ck_assert(code_name_parse(cut).function[0]);
		}
	}
}
END_TEST

static void put_load(struct buffer *out, uint64_t time_ns, uint64_t address, char name)
{
	PUT(out, uint32_t, 0, 16 + 40 + 2);
	PUT(out, uint64_t, time_ns, 0, address, address, 0x100, 0);
	PUT(out, char, name, 0);
}

/* f is loaded at time 10 and moved at 20, and g takes its new place at 30. */
static struct buffer make_dump(uint64_t flags, uint64_t line_shift)
{
	struct buffer out = {};

	PUT(&out, uint32_t, JITDUMP_MAGIC, 1, 48, 0, 0, 0);
	PUT(&out, uint64_t, 0, flags, 0);
	PUT(&out, uint32_t, 2, 16 + 16 + 3 * 18);
	PUT(&out, uint64_t, 10, 0x1000, 3);
	for (uint32_t i = 0; i < 3; i++) {
		PUT(&out, uint64_t, 0x1000 + line_shift + UINT64_C(8) * i, 7 + i);
		PUT(&out, char, "a\377b"[i], 0);
	}
	put_load(&out, 10, 0x1000, 'f');
	PUT(&out, uint32_t, 99, 16, 0, 0, 1, 16 + 48);
	PUT(&out, uint64_t, 20, 0, 0x2000, 0x1000, 0x2000, 0x100, 0);
	put_load(&out, 30, 0x2000, 'g');
	return out;
}

static int read_dump(struct jitdump *dump, const uint8_t *bytes, size_t *size, struct code_map *map)
{
	auto_free uint8_t *exact = malloc(*size + !*size);
	struct reader in = reader_over(memcpy(exact, bytes, *size), *size);
	int result = jitdump_read(dump, &in, (struct code_time){ 0, 100 }, map);

	*size -= reader_left(&in);
	return result;
}

START_TEST(jitdump_follows_code_in_time_wherever_it_is_cut)
{
	for (uint64_t shift = 0; shift <= 64; shift += 64) {
		auto_buffer struct buffer file = make_dump(0, shift);

		for (size_t cut = 0; cut <= file.count; cut++) {
			auto_map struct code_map map = {};
			struct jitdump dump = {};
			size_t first = cut, rest;

			ck_assert_int_eq(read_dump(&dump, file.items, &first, &map), 0);
			rest = file.count - first;
			ck_assert_int_eq(read_dump(&dump, file.items + first, &rest, &map), 0);
			ck_assert_str_eq(name_at(&map, 0x1000, 9), NONE);
			ck_assert_str_eq(name_at(&map, 0x1000, 19), "f");
			ck_assert_str_eq(name_at(&map, 0x1000, 20), NONE);
			ck_assert_str_eq(name_at(&map, 0x20ff, 29), "f");
			ck_assert_str_eq(name_at(&map, 0x2000, 30), "g");

			const struct code *moved = code_map_find(&map, 0x2000, 25);

			ck_assert_str_eq(intern_key(&map.strings, moved->file), "a");
			ck_assert_uint_eq(code_map_line(&map, moved, 0x2007), 7);
			ck_assert_uint_eq(code_map_line(&map, moved, 0x2008), 8);
			ck_assert_uint_eq(code_map_line(&map, moved, 0x2010), 0);
		}
	}
}
END_TEST

START_TEST(jitdump_in_cycles_is_read_as_a_perf_map_is)
{
	auto_buffer struct buffer file = make_dump(1, 0);
	auto_map struct code_map map = {};

	ck_assert_int_eq(read_dump(&(struct jitdump){}, file.items, &file.count, &map), 0);
	ck_assert_str_eq(name_at(&map, 0x2000, 50), NONE);
	ck_assert_str_eq(name_at(&map, 0x2000, 100), "g");
}
END_TEST

START_TEST(jitdump_survives_any_damaged_byte)
{
	auto_buffer struct buffer file = make_dump(0, 0);

	for (size_t i = 0; i < 2 * file.count; i++) {
		auto_map struct code_map map = {};
		size_t size = file.count, at = i / 2;
		uint8_t earlier = file.items[at];

		file.items[at] = i % 2 ? 0xff : 0;

		int result = read_dump(&(struct jitdump){}, file.items, &size, &map);

		ck_assert(result == -EBADMSG || (result == 0 && at >= sizeof(uint32_t)));
		file.items[at] = earlier;
	}
}
END_TEST

static void write_at(int fd, const char *text, off_t offset)
{
	ck_assert_int_eq(pwrite(fd, text, strlen(text), offset), strlen(text));
}

START_TEST(code_file_follows_growth_and_rewriting_up_to_its_limit)
{
	auto_release(code_file_close) struct code_file file = { memfd_create("map", 0) };

	write_at(file.fd, "10 1 a\n20 1 b", 0);
	ck_assert_int_eq(code_file_update(&file), 0);
	ck_assert_str_eq(name_at(&file.map, 0x20, NOW), NONE);
	write_at(file.fd, "c\n", 13);
	write_at(file.fd, "\n30 1 far\n", MIB);
	ck_assert_int_eq(code_file_update(&file), 0);
	ck_assert_str_eq(name_at(&file.map, 0x20, NOW), "bc");
	ck_assert_str_eq(name_at(&file.map, 0x30, NOW), "far");
	ck_assert_int_eq(ftruncate(file.fd, 0), 0);
	write_at(file.fd, "\n40 1 afresh\n", MIB);
	ck_assert_int_eq(code_file_update(&file), 0);
	ck_assert_str_eq(name_at(&file.map, 0x10, NOW), NONE);
	ck_assert_str_eq(name_at(&file.map, 0x40, NOW), "afresh");
	ck_assert_int_eq(ftruncate(file.fd, CODE_FILE_BYTES_MAX + 1), 0);
	ck_assert_int_eq(code_file_update(&file), -EFBIG);
}
END_TEST

UNIT_TESTS("code_map", perf_map_takes_lines_as_they_are_written,
	   perf_map_gives_no_name_while_two_are_possible, names_are_the_same_in_every_tier_and_run,
	   jitdump_follows_code_in_time_wherever_it_is_cut, jitdump_in_cycles_is_read_as_a_perf_map_is,
	   jitdump_survives_any_damaged_byte, code_file_follows_growth_and_rewriting_up_to_its_limit)
