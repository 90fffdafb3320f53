/* The interpreters' modules on made-up memory that is freed, reused, circular or damaged. */
#include "ptop/runtimes/chain.h"
#include "ptop/runtimes/php/frames.h"
#include "ptop/runtimes/python/frames.h"
#include "ptop/runtimes/python/lines.h"
#include "ptop/runtimes/ruby/frames.h"
#include "tests/unit/fake_process.h"
#include "tests/unit/unit.h"

#define WILD UINT64_C(0xdead0000)
#define LONG_NAME "a_name_that_is_longer_than_the_sixty_four_bytes_which_a_sample_has_of_it"
#define CODE_TYPE 0x5000
#define DAMAGE_ROUNDS 1500

static struct fake_process *fake;
static struct recipe recipe;
static struct python_frames python;
static struct ruby_frames ruby;
static struct php_frames php;

/* The innermost frame's parts, which the tests then spoil. */
static uint64_t frame, code, name;

static void start(void)
{
	fake = fake_start();
	recipe = (struct recipe){};
	cache_free(&python.codes);
	cache_free(&ruby.names);
	cache_free(&php.strings);
}

static uint64_t python_string(const char *text)
{
	const int compact_ascii_of_one_byte = 0x64;
	uint64_t string = fake_allocate(128);

	fake_put_word(string + PYTHON_LENGTH_AT(python.layout), strlen(text));
	fake_put(string + PYTHON_STRING_STATE_AT(python.layout), compact_ascii_of_one_byte, 1);
	fake_put_bytes(string + python.layout->ascii_size, text, strlen(text));
	return string;
}

/* It is at its second instruction, which lies one line below its first. */
static void push_python_frame(const char *function, uint32_t first_line)
{
	const struct python_layout *layout = python.layout;
	uint64_t caller = frame, lines = fake_allocate(64);

	code = fake_allocate(256);
	name = python_string(function);
	frame = fake_allocate(128);
	fake_put_word(lines + PYTHON_LENGTH_AT(layout), 5);
	fake_put_bytes(lines + PYTHON_BYTES_AT(layout), "\x80\x00\xd8\x00\x00", 5);
	fake_put_word(code, 1);
	fake_put_word(code + PYTHON_TYPE_AT(layout), CODE_TYPE);
	fake_put(code + layout->code_first_line, first_line, 4);
	fake_put_word(code + layout->code_file, python_string("a.py"));
	fake_put_word(code + layout->code_name, name);
	fake_put_word(code + layout->code_lines, lines);
	fake_put_word(frame + layout->frame_previous, caller);
	fake_put_word(frame + layout->frame_code, code);
	fake_put_word(frame + layout->frame_instruction, code + layout->code_size + 2);
}

static void start_python(void)
{
	start();
	python = (struct python_frames){ python_layout_find(13, false), CODE_TYPE };
	recipe.base = fake_allocate(128);
	frame = 0;
	push_python_frame("outer", 10);
	push_python_frame("inner", 20);
	fake_put_word(recipe.base + python.layout->thread_frame, frame);
	python_frames_describe(&python, &recipe);
}

static int decode_python(struct runtime_sample *sample)
{
	return python_frames_decode(&python, sample);
}

static uint64_t ruby_string(const char *text)
{
	uint64_t string = fake_allocate(RUBY_SMALLEST_OBJECT);

	fake_put_word(string, RUBY_TYPE_STRING);
	fake_put_word(string + RUBY_STRING_LENGTH, strlen(text));
	fake_put_bytes(string + ruby.layout->embedded_text_at, text, strlen(text));
	return string;
}

/* It has run two words of its four. Its second line starts at the second. */
static void fill_ruby_frame(const char *method, uint32_t first_line)
{
	const uint64_t method_frame = 0x11110001, counts = 1 | 2 << 7 | 2 << 14 | 2 << 21;
	uint64_t body = fake_allocate(160), environment = fake_allocate(32) + 16, entries = fake_allocate(24),
		 index = fake_allocate(8), lines = body + ruby.layout->body_lines;

	code = fake_allocate(RUBY_SMALLEST_OBJECT);
	name = ruby_string(method);
	fake_put_word(code, RUBY_ISEQ_FLAGS);
	fake_put_word(code + RUBY_ISEQ_BODY, body);
	fake_put(body + RUBY_BODY_LENGTH, 4, 4);
	fake_put_word(body + RUBY_BODY_INSTRUCTIONS, WILD);
	fake_put_word(body + RUBY_BODY_PATH, ruby_string("a.rb"));
	fake_put_word(body + RUBY_BODY_LABEL, name);
	fake_put(body + RUBY_BODY_FIRST_LINE, first_line, 4);
	fake_put(entries, first_line, 4);
	fake_put(entries + ruby.layout->line_entry_size, first_line + 1, 4);
	fake_put_word(index, counts);
	fake_put_word(lines + RUBY_LINES_ENTRIES, entries);
	fake_put_word(lines + RUBY_LINES_COUNT, 2);
	fake_put_word(lines + RUBY_LINES_INDEX, index);
	fake_put_word(environment, method_frame);
	fake_put_word(frame + RUBY_FRAME_PC, WILD + 16);
	fake_put_word(frame + RUBY_FRAME_ISEQ, code);
	fake_put_word(frame + RUBY_FRAME_ENVIRONMENT, environment);
}

static void start_ruby(void)
{
	start();
	ruby = (struct ruby_frames){ ruby_layout_find(4) };
	recipe.base = fake_allocate(32);

	size_t size = ruby.layout->frame_size;
	uint64_t stack = fake_allocate(2 * size);

	frame = stack + size;
	fill_ruby_frame("outer", 10);
	frame = stack;
	fill_ruby_frame("inner", 20);
	fake_put_word(recipe.base + RUBY_CONTEXT_STACK, stack);
	fake_put_word(recipe.base + RUBY_CONTEXT_STACK + 8, 2 * size / 8);
	fake_put_word(recipe.base + RUBY_CONTEXT_FRAME, frame);
	ruby_frames_describe(&ruby, &recipe);
}

static int decode_ruby(struct runtime_sample *sample)
{
	return ruby_frames_decode(&ruby, sample);
}

static uint64_t php_string(const char *text, uint64_t hash)
{
	uint64_t string = fake_allocate(256);

	fake_put_word(string + PHP_STRING_HASH, hash);
	fake_put_word(string + PHP_STRING_LENGTH, strlen(text));
	fake_put_bytes(string + PHP_STRING_TEXT, text, strlen(text));
	return string;
}

/* As PHP hashes a name of one letter. */
static uint64_t php_letter(const char *letter)
{
	return php_string(letter, UINT64_C(1) << 63 | (5381 * 33 + *letter));
}

static void push_php_frame(const char *function, uint32_t first_line)
{
	uint64_t caller = frame, instruction = fake_allocate(32), class = fake_allocate(16);

	code = fake_allocate(256);
	name = php_letter("a");
	frame = fake_allocate(80);
	fake_put_word(class + PHP_CLASS_NAME, php_letter("C"));
	fake_put(code + PHP_FUNCTION_TYPE, PHP_USER_FUNCTION, 1);
	fake_put_word(code + PHP_FUNCTION_NAME, php_string(function, 0));
	fake_put_word(code + PHP_FUNCTION_CLASS, caller ? class : 0);
	fake_put_word(code + php.layout->function_file, name);
	fake_put_word(code + php.layout->function_file + 8, first_line | (first_line + UINT64_C(5)) << 32);
	fake_put(instruction + PHP_INSTRUCTION_LINE, first_line + 1, 4);
	fake_put_word(frame + PHP_FRAME_INSTRUCTION, instruction);
	fake_put_word(frame + PHP_FRAME_FUNCTION, code);
	fake_put_word(frame + PHP_FRAME_PREVIOUS, caller);
}

static void start_php(void)
{
	start();
	php = (struct php_frames){ php_layout_find(20220829) };
	recipe.base = fake_allocate(8);
	frame = 0;
	push_php_frame("outer", 10);
	push_php_frame("inner", 20);
	fake_put_word(recipe.base, frame);
	recipe_hop(&recipe, 0);
	php_frames_describe(&php, &recipe);
}

static int decode_php(struct runtime_sample *sample)
{
	return php_frames_decode(&php, sample);
}

static const char *frames_of(int (*decode)(struct runtime_sample *), struct runtime_sample *sample)
{
	ck_assert_int_eq(decode(sample), 0);
	return fake->frames;
}

#define assert_sampled(decode, wanted) ck_assert_str_eq(frames_of(decode, fake_sample(&recipe, 0)), wanted)

START_TEST(python_names_outlive_the_process_and_a_circle_is_walked_once)
{
	start_python();
	assert_sampled(decode_python, "inner a.py:21;outer a.py:11;");
	fake_put_word(runtime_word(&fake->process, frame + python.layout->frame_previous) +
			      python.layout->frame_previous,
		      frame);

	struct runtime_sample *sample = fake_sample(&recipe, 0);

	fake->has_gone = true;
	ck_assert_str_eq(frames_of(decode_python, sample), "inner a.py:21;outer a.py:11;");
}
END_TEST

START_TEST(a_wild_python_pointer_gives_a_marked_frame)
{
	start_python();
	fake_put_word(frame + python.layout->frame_previous, WILD);
	assert_sampled(decode_python, "inner a.py:21;[unreadable] :0;");
	fake_put_word(frame + python.layout->frame_code, name);
	assert_sampled(decode_python, "[unreadable] :0;[unreadable] :0;");
}
END_TEST

START_TEST(python_code_that_was_freed_or_replaced_keeps_only_the_name_that_was_sampled)
{
	start_python();

	struct runtime_sample *sample = fake_sample(&recipe, 0);

	fake_put_word(code, FAKE_BASE + 16);
	ck_assert_str_eq(frames_of(decode_python, sample), "inner :0;outer a.py:11;");
	fake_put_word(code, 1);
	sample = fake_sample(&recipe, 0);
	fake_put_bytes(name + python.layout->ascii_size, "other", 5);
	ck_assert_str_eq(frames_of(decode_python, sample), "inner :0;outer a.py:11;");
	assert_sampled(decode_python, "other a.py:21;outer a.py:11;");
	fake_put_bytes(name + python.layout->ascii_size, "third", 5);
	assert_sampled(decode_python, "third a.py:21;outer a.py:11;");
}
END_TEST

#define LINE(minor, table, offset) python_line_at(minor, reader_over(table, sizeof(table) - 1), 100, offset)

START_TEST(each_of_pythons_line_tables_steps_both_ways)
{
	ck_assert_uint_eq(LINE(9, "\x00\x01\x04\x05\x02\xfd", 2), 101);
	ck_assert_uint_eq(LINE(9, "\x00\x01\x04\x05\x02\xfd", 4), 106);
	ck_assert_uint_eq(LINE(9, "\x00\x01\x04\x05\x02\xfd", 60), 103);
	ck_assert_uint_eq(LINE(10, "\x04\x01\x02\x80\x02\xfe", 2), 101);
	ck_assert_uint_eq(LINE(10, "\x04\x01\x02\x80\x02\xfe", 4), 0);
	ck_assert_uint_eq(LINE(10, "\x04\x01\x02\x80\x02\xfe", 6), 99);
	ck_assert_uint_eq(LINE(11, "\xe9\x48\x03\xf8\xe8\x05", 2), 200);
	ck_assert_uint_eq(LINE(11, "\xe9\x48\x03\xf8\xe8\x05", 4), 0);
	ck_assert_uint_eq(LINE(11, "\xe9\x48\x03\xf8\xe8\x05", 6), 198);
	ck_assert_uint_eq(LINE(11, "\xe9\x48\x03\xf8\xe8\x05", 8), 0);
	ck_assert_uint_eq(LINE(11, "\xe8\x7f\x7f\x7f\x7f\x7f\x7f\x7f\x7f", 2), 0);
}
END_TEST

START_TEST(ruby_code_that_was_freed_or_replaced_is_marked)
{
	start_ruby();

	struct runtime_sample *sample = fake_sample(&recipe, 0);

	fake_put_word(code, 0);
	ck_assert_str_eq(frames_of(decode_ruby, sample), "[unreadable] :0;outer a.rb:11;");
	fake_put_word(code, RUBY_ISEQ_FLAGS);
	sample = fake_sample(&recipe, 0);
	fake_put_bytes(name + ruby.layout->embedded_text_at, "other", 5);
	ck_assert_str_eq(frames_of(decode_ruby, sample), "[unreadable] :0;outer a.rb:11;");
	assert_sampled(decode_ruby, "other a.rb:21;outer a.rb:11;");
	fake_put_word(frame + RUBY_FRAME_PC, 8);
	assert_sampled(decode_ruby, "other a.rb:0;outer a.rb:11;");
	fake_put_word(frame + RUBY_FRAME_ISEQ, WILD);
	assert_sampled(decode_ruby, "[unreadable] :0;outer a.rb:11;");
}
END_TEST

START_TEST(a_php_path_must_match_the_hash_that_was_sampled_and_a_name_needs_no_reading)
{
	start_php();

	struct runtime_sample *sample = fake_sample(&recipe, 0);

	fake_put_bytes(name + PHP_STRING_TEXT, "b", 1);
	ck_assert_str_eq(frames_of(decode_php, sample), "C::inner :0;outer a:11;");
	sample = fake_sample(&recipe, 0);
	fake->has_gone = true;
	ck_assert_str_eq(frames_of(decode_php, sample), "C::inner a:21;outer a:11;");
}
END_TEST

START_TEST(a_long_php_name_must_start_as_it_did_when_it_was_sampled)
{
	start_php();
	name = php_string(LONG_NAME, 0);
	fake_put_word(code + PHP_FUNCTION_NAME, name);
	assert_sampled(decode_php, "C::" LONG_NAME " a:21;outer a:11;");

	struct runtime_sample *sample = fake_sample(&recipe, 0);

	fake_put_bytes(name + PHP_STRING_TEXT, "b", 1);
	ck_assert_str_eq(frames_of(decode_php, sample), "[unreadable] :0;outer a:11;");
}
END_TEST

START_TEST(a_wild_php_pointer_gives_a_marked_frame)
{
	start_php();
	fake_put_word(frame + PHP_FRAME_INSTRUCTION, code);
	assert_sampled(decode_php, "C::inner a:0;outer a:11;");
	fake_put_word(frame + PHP_FRAME_PREVIOUS, WILD);
	assert_sampled(decode_php, "C::inner a:0;[unreadable] :0;");
	fake_put_word(frame + PHP_FRAME_FUNCTION, WILD);
	assert_sampled(decode_php, "[unreadable] :0;[unreadable] :0;");
}
END_TEST

static void survive_damage(void (*set_up)(void), int (*decode)(struct runtime_sample *))
{
	int marked = 0;

	srandom(1);
	for (int round = 0; round < DAMAGE_ROUNDS; round++) {
		set_up();
		fake_damage();

		struct runtime_sample *sample = fake_sample(&recipe, 0);

		fake_damage();
		marked += strstr(frames_of(decode, sample), RUNTIME_UNREADABLE) != NULL;
	}
	ck_assert_int_gt(marked, DAMAGE_ROUNDS / 100);
}

START_TEST(memory_that_is_damaged_before_and_after_the_sample_is_survived)
{
	survive_damage(start_python, decode_python);
	survive_damage(start_ruby, decode_ruby);
	survive_damage(start_php, decode_php);
}
END_TEST

UNIT_TESTS("interpreters", python_names_outlive_the_process_and_a_circle_is_walked_once,
	   a_wild_python_pointer_gives_a_marked_frame,
	   python_code_that_was_freed_or_replaced_keeps_only_the_name_that_was_sampled,
	   each_of_pythons_line_tables_steps_both_ways, ruby_code_that_was_freed_or_replaced_is_marked,
	   a_php_path_must_match_the_hash_that_was_sampled_and_a_name_needs_no_reading,
	   a_long_php_name_must_start_as_it_did_when_it_was_sampled, a_wild_php_pointer_gives_a_marked_frame,
	   memory_that_is_damaged_before_and_after_the_sample_is_survived)
