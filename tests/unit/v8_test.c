#include "ptop/runtimes/v8/v8.h"

#include <stdio.h>

#include "ptop/runtimes/v8/callbacks.h"
#include "ptop/runtimes/v8/translations.h"
#include "ptop/runtimes/v8/walk.h"
#include "tests/unit/fake_process.h"
#include "tests/unit/unit.h"

#define WORD sizeof(uint64_t)
#define INTEGER(value) ((uint64_t)(value) << 32)
#define STACK_WORDS 32
#define STEPS_MAX 32
#define BUILTIN 0x5000
#define NATIVE 0x9000
#define CODE_BYTES 128
#define SOURCE \
	"// shop\nfunction outer() {\n\tinner();\n}\nfunction inner() {\n\tspin;\n}\nfunction main() {\n\touter();\n}\n"
#define WHOLE "inner /shop.js:6;outer /shop.js:3;main /shop.js:9;"

enum type {
	ONE_BYTE_STRING = 8,
	JOINED_STRING = 9,
	MAP = 200,
	BYTES,
	BYTECODE,
	CODE,
	INSTRUCTIONS,
	SHARED,
	SCOPE,
	SCRIPT,
	ARRAY,
	CLOSURE = 2066,
};

/* In words from the top of the stack. */
enum {
	COMPILED_FRAME = 6,
	INTERPRETED_FRAME = 16,
};

static const struct v8_layout layout = {
	.function_shared = 32,
	.function_context = 40,
	.shared_flags = 56,
	.code_deopt_data = 8,
	.code_positions = 16,
	.code_flags = 52,
	.code_size = 56,
	.bytecode_positions = 24,
	.bytecode_start = 64,
	.scope_first_variable = 5,
	.deopt_literals = 3,
	.deopt_inlining = 8,
	.baseline_kind = 10,
	.stub_frame = 18,
	.wasm_frame = 4,
	.regexp_frame = 31,
	.bytecode_register = 12,
	.bytecode_offset_register = 9,
	.byte_array_type = BYTES,
	.bytecode_type = BYTECODE,
	.code_type = CODE,
	.instructions_type = INSTRUCTIONS,
	.function_type = CLOSURE,
	.shared_type = SHARED,
	.scope_type = SCOPE,
	.script_type = SCRIPT,
	.builtins = BUILTIN,
	.builtins_size = 0x100,
};

static struct fake_process *fake;
static struct v8_walker walker;
static uint64_t meta_map, script, stack, code_start, deopt_data;
static uint64_t outer, inner, main_function, outer_closure, main_closure;

static void put(uint64_t object, int offset, uint64_t value)
{
	fake_put_word(v8_address(object) + offset, value);
}

static uint64_t get(uint64_t object, int offset)
{
	return runtime_word(&fake->process, v8_address(object) + offset);
}

static uint64_t new_object(enum type type, size_t size)
{
	uint64_t map = fake_allocate(16) + 1, object = fake_allocate(size) + 1;

	put(map, 0, meta_map);
	put(map, 8, INTEGER(type));
	put(object, 0, map);
	return object;
}

static uint64_t new_sequence(enum type type, const void *bytes, size_t size, size_t length)
{
	uint64_t object = new_object(type, 16 + size);

	put(object, 8, INTEGER(length));
	fake_put_bytes(v8_address(object) + 16, bytes, size);
	return object;
}

static uint64_t new_string(const char *text)
{
	return new_sequence(ONE_BYTE_STRING, text, strlen(text), strlen(text));
}

static uint64_t packed(const char *text, int inlining)
{
	return (uint64_t)(strstr(SOURCE, text) - SOURCE + 1) << 1 | (uint64_t)(inlining + 1) << 31;
}

/* One position for all of the code. */
static uint64_t new_positions(uint64_t position)
{
	uint8_t bytes[12] = {};
	size_t size = 1;

	for (position <<= 1; position; position >>= 7)
		bytes[size++] = (position & 0x7f) | (position > 0x7f) << 7;
	return new_sequence(BYTES, bytes, size, size);
}

static uint64_t new_function(const char *name, int number)
{
	uint64_t shared = new_object(SHARED, 64), scope = new_object(SCOPE, 80);
	char heading[32];

	snprintf(heading, sizeof(heading), "function %s", name);
	put(scope, 8, 3 << 12);
	put(scope, 32, INTEGER(strstr(SOURCE, heading) - SOURCE));
	put(scope, 48, new_string(name));
	put(shared, 24, scope);
	put(shared, 40, script);
	put(shared, 56, INTEGER(number));
	return shared;
}

static uint64_t new_closure(uint64_t shared)
{
	uint64_t closure = new_object(CLOSURE, 48);

	put(closure, 32, shared);
	return closure;
}

/* `outer`, with `inner` inlined. */
static void compile(void)
{
	const uint64_t call[] = { packed("inner();", -1), 0 };
	const uint64_t items[12] = { [3] = new_sequence(ARRAY, &inner, WORD, 1),
				     [7] = outer,
				     [8] = new_sequence(BYTES, call, sizeof(call), sizeof(call)) };
	uint64_t code = new_object(CODE, 64), header = new_object(INSTRUCTIONS, 32 + CODE_BYTES);

	deopt_data = new_sequence(ARRAY, items, sizeof(items), ARRAY_SIZE(items));
	code_start = v8_address(header) + 32;
	put(header, 8, code);
	put(code, 8, deopt_data);
	put(code, 16, new_positions(packed("spin", 0)));
	put(code, 40, code_start);
	put(code, 48, INTEGER(12));
	put(code, 56, CODE_BYTES);
}

static void put_frame(int at, uint64_t closure, uint64_t callers_fp, uint64_t return_address)
{
	put(stack + at * WORD, V8_FRAME_CONTEXT, meta_map);
	put(stack + at * WORD, V8_FRAME_FUNCTION, closure);
	put(stack + at * WORD, 0, callers_fp);
	put(stack + at * WORD, WORD, return_address);
}

/* Native code has called `main`, which is interpreted and has called `outer`. */
static void start_thread(void)
{
	fake = fake_start();
	v8_forget(&walker.v8);
	walker = (struct v8_walker){ .v8.layout = layout, .links = v8_links_for(&layout) };
	meta_map = fake_allocate(16) + 1;
	put(meta_map, 0, meta_map);
	script = new_object(SCRIPT, 72);
	put(script, V8_SCRIPT_SOURCE, new_string(SOURCE));
	put(script, V8_SCRIPT_NAME, new_string("file:///shop.js"));
	put(script, V8_SCRIPT_ID, INTEGER(7));
	outer = new_function("outer", 1);
	inner = new_function("inner", 2);
	main_function = new_function("main", 3);
	compile();

	uint64_t bytecode = new_object(BYTECODE, 80);

	put(bytecode, 24, new_positions(packed("outer();", -1)));
	put(main_function, V8_SHARED_DATA, bytecode);
	outer_closure = new_closure(outer);
	main_closure = new_closure(main_function);
	stack = fake_allocate(STACK_WORDS * WORD);
	put_frame(COMPILED_FRAME, outer_closure, stack + INTERPRETED_FRAME * WORD, BUILTIN + 1);
	put_frame(INTERPRETED_FRAME, main_closure, 0, NATIVE);
	put(stack + INTERPRETED_FRAME * WORD, V8_FRAME_BYTECODE, bytecode);
	put(stack + INTERPRETED_FRAME * WORD, V8_FRAME_BYTECODE_OFFSET, INTEGER(layout.bytecode_start + 3));
}

static bool is_anonymous(struct runtime_sample *sample, uint64_t pc)
{
	(void)sample;
	return pc - FAKE_BASE < FAKE_BYTES;
}

/* Native code without a frame pointer leaves the probes no chain to copy. */
static void take_sample(bool with_chain)
{
	static uint8_t copy[STACK_WORDS * WORD];

	fake_sample(&walker.links.recipe, with_chain ? stack + COMPILED_FRAME * WORD : 0)->is_anonymous =
		is_anonymous;
	memcpy(copy, fake->memory + (stack - FAKE_BASE), sizeof(copy));
	fake->snapshot.stacks[0] = (struct stack_copy){ stack, copy, sizeof(copy) };
	fake->snapshot.stack_count = 1;
	fake->snapshot.header.time_ns = clock_ns(CLOCK_MONOTONIC);
}

static const char *walk(void)
{
	struct runtime_place place = { .registers.values = { [ARCH_PC] = code_start + 8,
							     [ARCH_SP] = stack,
							     [ARCH_FP] = stack + COMPILED_FRAME * WORD } };
	int step = RUNTIME_INTERRUPTED;

	for (int i = 0; step == RUNTIME_STEPPED || step == RUNTIME_INTERRUPTED; i++) {
		ck_assert_int_lt(i, STEPS_MAX);
		place.own_address = place.registers.values[ARCH_PC];
		place.is_anonymous = is_anonymous(NULL, place.own_address);
		place.is_call = step == RUNTIME_STEPPED;
		step = v8_runtime.step(&walker, &fake->sample, &place);
	}
	return fake->frames;
}

START_TEST(inlined_compiled_and_interpreted_frames_have_names_and_lines)
{
	for (int with_chain = 0; with_chain < 2; with_chain++) {
		start_thread();
		take_sample(with_chain);
		ck_assert_str_eq(walk(), WHOLE);
	}
}
END_TEST

START_TEST(a_closure_whose_place_was_taken_is_named_by_the_copy_or_not_at_all)
{
	for (int with_chain = 0; with_chain < 2; with_chain++) {
		start_thread();
		take_sample(with_chain);
		put(outer_closure, 32, main_function);
		put(inner, V8_SHARED_DATA, new_object(BYTECODE, 80));
		put(main_closure, 32, inner);
		ck_assert_str_eq(walk(), with_chain ? WHOLE : "[unreadable] :0;[unreadable] :0;");
	}
}
END_TEST

START_TEST(without_a_chain_code_that_is_known_names_a_closure_that_has_gone)
{
	start_thread();
	take_sample(true);
	walk();
	take_sample(false);
	put(outer_closure, 0, 0);
	put(main_closure, 0, 0);
	ck_assert_str_eq(walk(), WHOLE);
}
END_TEST

START_TEST(code_that_is_known_is_told_from_its_twin)
{
	start_thread();
	take_sample(true);
	walk();
	put(deopt_data, V8_ARRAY_ITEMS + 6 * WORD, INTEGER(1));
	put(deopt_data, V8_ARRAY_ITEMS + 7 * WORD, inner);
	take_sample(false);
	ck_assert_str_eq(walk(), "[unreadable] :0;main /shop.js:9;");
}
END_TEST

START_TEST(a_function_that_took_the_place_of_a_samples_does_not_name_it)
{
	start_thread();
	take_sample(true);
	put(main_function, 24, get(inner, 24));
	put(main_function, 56, INTEGER(4));
	ck_assert_str_eq(walk(), "inner /shop.js:6;outer /shop.js:3;[unreadable] :0;");
}
END_TEST

START_TEST(code_that_took_the_place_of_a_samples_adds_nothing_to_it)
{
	start_thread();
	take_sample(true);
	put(deopt_data, V8_ARRAY_ITEMS + 7 * WORD, inner);
	ck_assert_str_eq(walk(), "outer /shop.js:2;main /shop.js:9;");
}
END_TEST

START_TEST(what_was_read_outlives_the_process)
{
	start_thread();
	take_sample(true);
	walk();
	take_sample(true);
	fake->has_gone = true;
	ck_assert_str_eq(walk(), WHOLE);
}
END_TEST

START_TEST(loops_end)
{
	start_thread();

	uint64_t name = new_object(JOINED_STRING, 32);

	put(name, 8, INTEGER(5));
	put(name, V8_STRING_FIRST, name);
	put(get(main_function, 24), 48, name);
	put(get(deopt_data, V8_ARRAY_ITEMS + 8 * WORD), V8_ARRAY_ITEMS, packed("inner();", 0));
	put(stack + INTERPRETED_FRAME * WORD, 0, stack + COMPILED_FRAME * WORD);
	put(stack + INTERPRETED_FRAME * WORD, WORD, BUILTIN + 1);
	take_sample(true);
	ck_assert_str_eq(walk(), "outer /shop.js:2;[unreadable] :0;");
}
END_TEST

START_TEST(damaged_memory_never_derails_a_walk)
{
	const int rounds = 2000;
	int whole = 0;

	srandom(1);
	for (int round = 0; round < rounds; round++) {
		start_thread();
		walker.v8.layout.has_bare_maglev_code = round % 3;
		if (round % 2)
			fake_damage();
		take_sample(round % 4 < 2);
		fake_damage();
		/* A pointer to an object of another type. */
		fake_put_word(FAKE_BASE + (random() % fake->used & -WORD),
			      FAKE_BASE + (random() % fake->used & -16) + 1);
		whole += equals(walk(), WHOLE);
	}
	ck_assert_int_gt(whole, 0);
	ck_assert_int_lt(whole, rounds);
}
END_TEST

START_TEST(a_translation_takes_frames_from_the_one_that_it_matches)
{
	/* Each is a beginning, then frames with a value between them. The second matches two operations. */
	uint8_t bytes[] = {
		14, 0, 4, 4, 1, 10, 0, 0, 0, 16, 2, 1, 6, 2, 0, 0, 14, 16, 4, 4, 47, 1, 8, 4, 0, 0
	};
	struct buffer table = { bytes, sizeof(bytes) };
	struct v8_translated_frame frames[2];

	ck_assert_uint_eq(v8_translation_frames(&table, 16, frames, 2), 2);
	ck_assert_mem_eq(frames, ((int32_t[]){ 5, 0, 4, 2 }), sizeof(frames));
	ck_assert_uint_eq(v8_translation_frames(&table, 0, frames, 2), 2);
	ck_assert_mem_eq(frames, ((int32_t[]){ 5, 0, 3, 1 }), sizeof(frames));
	ck_assert_uint_eq(v8_translation_frames(&table, 0, frames, 1), 0);
	srandom(1);
	for (int round = 0; round < 5000; round++) {
		uint8_t damaged[sizeof(bytes)];

		memcpy(damaged, bytes, sizeof(bytes));
		damaged[random() % sizeof(bytes)] = random();
		table = (struct buffer){ damaged, random() % (sizeof(bytes) + 1) };
		ck_assert_uint_le(v8_translation_frames(&table, round % 2 * 16, frames, 2), 2);
	}
}
END_TEST

START_TEST(an_anonymous_function_is_described_by_its_call_and_shows_no_secret)
{
	static const char *const cases[][2] = {
		{ "items.map(", "map callback" },
		{ "setTimeout(async function ", "setTimeout callback" },
		{ "app.get('/cart/:id', auth.check,\r\n\t", "get /cart/:id callback" },
		{ "socket.on(\"data\", ", "on data callback" },
		{ "https.get('https://user:secret@host/', ", "get callback" },
		{ "app.get('/a?key=secret', ", "get callback" },
		{ "login('/secret', ", "login callback" },
		{ "run('a(b', ", "run callback" },
		{ "wrap(other(1), ", "anonymous" },
		{ "{ return(", "anonymous" },
		{ ";(function ", "anonymous" },
		{ "gr\xf6\xdf"
		  "e(",
		  "anonymous" },
		{ "', ", "anonymous" },
		{ "", "anonymous" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		uint16_t lead[V8_LEAD_UNITS] = {};
		char role[64];

		for (size_t at = 0; cases[i][0][at]; at++)
			lead[at] = (uint8_t)cases[i][0][at];
		v8_describe_anonymous(lead, strlen(cases[i][0]), role, sizeof(role));
		ck_assert_str_eq(role, cases[i][1]);
	}
}
END_TEST

UNIT_TESTS("v8", inlined_compiled_and_interpreted_frames_have_names_and_lines,
	   a_closure_whose_place_was_taken_is_named_by_the_copy_or_not_at_all,
	   without_a_chain_code_that_is_known_names_a_closure_that_has_gone,
	   code_that_is_known_is_told_from_its_twin,
	   a_function_that_took_the_place_of_a_samples_does_not_name_it,
	   code_that_took_the_place_of_a_samples_adds_nothing_to_it, what_was_read_outlives_the_process,
	   loops_end, damaged_memory_never_derails_a_walk,
	   a_translation_takes_frames_from_the_one_that_it_matches,
	   an_anonymous_function_is_described_by_its_call_and_shows_no_secret)
