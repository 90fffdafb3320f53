#include "ptop/runtimes/hotspot/hotspot.h"

#include <stdio.h>

#include "ptop/runtimes/hotspot/callers.h"
#include "tests/unit/unit.h"

/* The VM is made up, with a layout of its own. Its addresses are offsets in `memory`. */
#define HEAP 0x8000
#define HEAP_SIZE 0x2000
#define SEGMENT 128
#define STACK 0x70000
#define STEPS_MAX 64

enum {
	BLOCK_SIZE = 16,
	NMETHOD_SIZE = 112,
	CODE_AT = 176,
	FRAME_WORDS = 4,
	CALL_AT = 64, /* where the one call in each nmethod returns to */
	PC_DESCS_AT = 320,
	SCOPES_AT = 352,
	METADATA_AT = 400,
	BLOB_SIZE = 4 * SEGMENT - BLOCK_SIZE,
};

/* clang-format off */
static const struct member_row {
	const char *type, *name, *kind;
	uint64_t offset;
} members[] = {
	{ "GrowableArrayBase", "_len", "int", 0 }, { "GrowableArray<int>", "_data", "int*", 8 },
	{ "CodeHeap", "_memory", "VirtualSpace", 0 }, { "CodeHeap", "_segmap", "VirtualSpace", 16 },
	{ "CodeHeap", "_log2_segment_size", "int", 32 },
	{ "VirtualSpace", "_low_boundary", "char*", 0 }, { "VirtualSpace", "_high_boundary", "char*", 8 },
	{ "HeapBlock::Header", "_used", "bool", 8 },
	{ "CodeBlob", "_name", "const char*", 0 }, { "CodeBlob", "_size", "int", 8 },
	{ "CodeBlob", "_header_size", "int", 16 }, { "CodeBlob", "_frame_size", "int", 24 },
	{ "CodeBlob", "_frame_complete_offset", "int", 28 }, { "CodeBlob", "_code_begin", "address", 32 },
	{ "CompiledMethod", "_method", "Method*", 40 }, { "CompiledMethod", "_deopt_handler_begin", "address", 48 },
	{ "CompiledMethod", "_deopt_mh_handler_begin", "address", 56 },
	{ "CompiledMethod", "_scopes_data_begin", "address", 64 },
	{ "nmethod", "_compile_id", "int", 72 }, { "nmethod", "_orig_pc_offset", "int", 76 },
	{ "nmethod", "_scopes_pcs_offset", "int", 80 }, { "nmethod", "_metadata_offset", "int", 88 },
	{ "nmethod", "_dependencies_offset", "int", 96 },
	{ "PcDesc", "_pc_offset", "int", 0 }, { "PcDesc", "_scope_decode_offset", "int", 8 },
	{ "Method", "_constMethod", "ConstMethod*", 0 },
	{ "ConstMethod", "_constants", "ConstantPool*", 0 }, { "ConstMethod", "_constMethod_size", "int", 8 },
	{ "ConstMethod", "_flags", "u2", 16 }, { "ConstMethod", "_code_size", "u2", 24 },
	{ "ConstMethod", "_name_index", "u2", 32 },
	{ "ConstantPool", "_pool_holder", "InstanceKlass*", 0 }, { "ConstantPool", "_length", "int", 8 },
	{ "ConstantPool", "_source_file_name_index", "u2", 16 },
	{ "Klass", "_name", "Symbol*", 0 }, { "Symbol", "_length", "u2", 0 }, { "Symbol", "_body[0]", "u1", 8 },
};
/* clang-format on */

static uint8_t memory[HEAP + HEAP_SIZE];
static uint64_t stack[64], used, segment_map, version_at, interpreter, call_stub_return;
static struct vm vm;
static bool has_exited;
static char names[4096];

static int read_memory(struct runtime_process *process, uint64_t address, void *out, size_t size)
{
	(void)process;
	if (has_exited)
		return -ESRCH;
	if (address < 64 || address > sizeof(memory) || size > sizeof(memory) - address)
		return -EFAULT;
	memcpy(out, memory + address, size);
	return 0;
}

static struct runtime_process process = { .read = read_memory };

static uint64_t put(const void *bytes, size_t size)
{
	uint64_t address = used;

	used += roundup(size, 8);
	ck_assert_uint_le(used, HEAP);
	memcpy(memory + address, bytes, size);
	return address;
}

#define put_words(...) put((uint64_t[]){ __VA_ARGS__ }, sizeof((uint64_t[]){ __VA_ARGS__ }))
#define set_words(address, ...) \
	memcpy(memory + (address), (uint64_t[]){ __VA_ARGS__ }, sizeof((uint64_t[]){ __VA_ARGS__ }))

static uint64_t word(uint64_t address)
{
	return runtime_word(&process, address);
}

static uint64_t put_text(const char *text)
{
	return put(text, strlen(text) + 1);
}

static uint64_t put_symbol(const char *text)
{
	uint64_t address = put_words(strlen(text));

	put_text(text);
	return address;
}

/* It has 8 bytecodes: the first four on line 10, and the rest on line 12. */
static uint64_t put_method(const char *class_name, const char *name)
{
	uint64_t class = put_words(put_symbol(class_name)), symbol = put_symbol(name);
	uint64_t pool = put_words(class, 3, 2, 0, symbol, put_symbol("Shop.java"));
	uint64_t body = put_words(pool, 7, 1, 8, 1, 0);

	put((uint8_t[]){ 0xff, 0, 2 * 10, 4 << 3 | 2, 0 }, 5);
	return put_words(body);
}

static uint64_t bytecode_of(uint64_t method, uint64_t index)
{
	return word(method) + 40 + index;
}

static uint64_t put_blob(size_t place, const char *name, uint64_t header_size)
{
	uint64_t block = HEAP + 4 * SEGMENT * place, blob = block + BLOCK_SIZE;

	memcpy(memory + segment_map + 4 * place, (uint8_t[]){ 0, 1, 2, 1 }, 4);
	set_words(block, 4, true, put_text(name), BLOB_SIZE, header_size, 0, blob + CODE_AT);
	return blob;
}

/* Its call is at index 1 of `inlined`, which is at index 5 of `method`. Returns the start of the blob. */
static uint64_t put_nmethod(size_t place, uint64_t compile_id, uint64_t method, uint64_t inlined)
{
	uint64_t blob = put_blob(place, "nmethod", NMETHOD_SIZE), deopt = blob + CODE_AT + 2 * CALL_AT;

	set_words(blob + 24, FRAME_WORDS, blob + CODE_AT, method, deopt, 0, blob + SCOPES_AT, compile_id,
		  PC_DESCS_AT, METADATA_AT, SCOPES_AT);
	set_words(blob + PC_DESCS_AT, CALL_AT, 4, INT32_MAX, 0);
	memcpy(memory + blob + SCOPES_AT + 1, (uint8_t[]){ 0, 1, 5 + 1, 1, 2, 1 + 1 }, 6);
	set_words(blob + METADATA_AT, method, inlined);
	return blob;
}

static void put_tables(const char *left_out)
{
	static const struct member_row types[] = { { "HeapBlock", .offset = BLOCK_SIZE },
						   { "nmethod", .offset = NMETHOD_SIZE },
						   { "ConstMethod", .offset = 40 },
						   { "ConstantPool", .offset = 24 },
						   { "PcDesc", .offset = 16 } };
	uint64_t heap = put_words(HEAP, HEAP + HEAP_SIZE, segment_map, 0, 7);
	const struct member_row statics[] = {
		{ "Abstract_VM_Version", "_vm_major_version", "int", version_at },
		{ "CodeCache", "_heaps", "void*", put_words(put_words(1, put_words(heap))) },
		{ "StubRoutines", "_call_stub_return_address", "address", put_words(call_stub_return) },
		{ "PerfMemory", "_prologue", "void*", put_words(0) },
	};
	uint64_t entries[ARRAY_SIZE(members) + ARRAY_SIZE(statics) + 1][6] = {};
	uint64_t sizes[ARRAY_SIZE(types) + 1][2] = {};

	for (size_t i = 0; i < ARRAY_SIZE(entries) - 1; i++) {
		bool is_static = i >= ARRAY_SIZE(members);
		const struct member_row *row = is_static ? &statics[i - ARRAY_SIZE(members)] : &members[i];

		memcpy(entries[i],
		       (uint64_t[]){ put_text(row->type),
				     put_text(equals(row->name, left_out) ? "_other" : row->name),
				     put_text(row->kind), is_static, row->offset, row->offset },
		       sizeof(entries[i]));
	}
	for (size_t i = 0; i < ARRAY_SIZE(types); i++)
		sizes[i][0] = put_text(types[i].type), sizes[i][1] = types[i].offset;
	vm.layout.variables[VM_STRUCT_TABLE] = put_words(put(entries, sizeof(entries)));
	vm.layout.variables[VM_STRUCT_STRIDE] = put_words(sizeof(entries[0]));
	vm.layout.variables[VM_TYPE_TABLE] = put_words(put(sizes, sizeof(sizes)));
	vm.layout.variables[VM_TYPE_STRIDE] = put_words(sizeof(sizes[0]));
	vm.layout.variables[VM_TYPE_SIZE_AT] = put_words(8);
	vm.layout.variables[VM_SWEEPS] = put_words(0);
}

static int start_vm(uint64_t version, const char *left_out, struct error *error)
{
	vm_forget(&vm);
	vm = (struct vm){};
	has_exited = false;
	used = 64;
	memset(memory, 0, sizeof(memory));
	segment_map =
		put(memset((uint8_t[HEAP_SIZE / SEGMENT]){}, 0xff, HEAP_SIZE / SEGMENT), HEAP_SIZE / SEGMENT);
	version_at = put_words(version);
	interpreter = put_blob(0, "Interpreter", 48) + CODE_AT;
	call_stub_return = put_blob(1, "StubRoutines (1)", 48) + CODE_AT;
	put_tables(left_out);
	return vm_layout_read(&vm.layout, &process, error);
}

static int add_frame(struct runtime_sample *sample, const struct runtime_frame *frame)
{
	size_t length = strlen(names);

	(void)sample;
	snprintf(names + length, sizeof(names) - length, "%s:%u ", frame->function, frame->line);
	return 0;
}

#define NATIVE_CODE 0x400000

static bool is_native(struct runtime_sample *sample, uint64_t pc)
{
	(void)sample;
	return pc == NATIVE_CODE;
}

#define SLOT(index) (STACK + 8 * (index))
#define INTERPRETED_AT 20
#define CALL_STUB_AT 30

static const char *walk_at(uint64_t pc, uint64_t time_ns)
{
	struct snapshot snapshot = { .header.time_ns = time_ns,
				     .stacks = { { STACK, (uint8_t *)stack, sizeof(stack) } },
				     .stack_count = 1 };
	struct runtime_sample sample = { &process, &snapshot, add_frame, .can_return_to = is_native };
	struct runtime_place place = { .registers.values = { [ARCH_PC] = pc, [ARCH_SP] = STACK } };
	int step = RUNTIME_STEPPED;

	names[0] = '\0';
	for (int steps = 0; step == RUNTIME_STEPPED; steps++, place.is_call = true) {
		ck_assert_int_lt(steps, STEPS_MAX);
		step = hotspot_runtime.step(&vm, &sample, &place);
	}
	ck_assert(step == RUNTIME_NOT_MINE || step == RUNTIME_LOST);
	add_frame(&sample, &(struct runtime_frame){ step == RUNTIME_LOST ? "lost" : "native" });
	return names;
}

static uint64_t now_ns(void)
{
	return clock_ns(CLOCK_MONOTONIC);
}

static uint64_t leaf, middle, in_leaf;

static const char *walk(void)
{
	return walk_at(in_leaf, now_ns());
}

/* Two compiled frames, called by an interpreted one, which the VM called. */
static void start_thread(void)
{
	struct error error;

	ck_assert_int_eq(start_vm(17, "", &error), 0);

	uint64_t outer = put_method("shop/Main", "main");

	leaf = put_nmethod(2, 7, put_method("shop/Cart", "total"), put_method("shop/Item", "price"));
	middle = put_nmethod(3, 8, put_method("shop/Main$$Lambda$16+0x0000000800c01234", "run"),
			     put_method("shop/Main", "lambda$main$0"));
	in_leaf = leaf + CODE_AT + CALL_AT - 16;
	memset(stack, 0, sizeof(stack));
	stack[FRAME_WORDS - 1] = middle + CODE_AT + CALL_AT;
	stack[2 * FRAME_WORDS - 2] = SLOT(INTERPRETED_AT);
	stack[2 * FRAME_WORDS - 1] = interpreter + 16;
	stack[INTERPRETED_AT + VM_FRAME_BYTECODE] = bytecode_of(outer, 4);
	stack[INTERPRETED_AT + VM_FRAME_METHOD] = outer;
	stack[INTERPRETED_AT + VM_FRAME_CALLER_SP] = SLOT(INTERPRETED_AT + 4);
	stack[INTERPRETED_AT] = SLOT(CALL_STUB_AT);
	stack[INTERPRETED_AT + 1] = call_stub_return;
	stack[CALL_STUB_AT + 1] = NATIVE_CODE;
}

#define LEAF "shop/Item.price:10 shop/Cart.total:12 "
#define MIDDLE "shop/Main.lambda$main$0:10 shop/Main$$Lambda.run:12 "
#define OUTER "shop/Main.main:12 native:0 "

START_TEST(inlined_compiled_and_interpreted_frames_have_names_and_lines)
{
	start_thread();
	ck_assert_str_eq(walk(), LEAF MIDDLE OUTER);
}
END_TEST

START_TEST(a_deoptimized_frame_keeps_its_place)
{
	start_thread();
	stack[FRAME_WORDS] = stack[FRAME_WORDS - 1];
	stack[FRAME_WORDS - 1] = middle + CODE_AT + 2 * CALL_AT;
	ck_assert_str_eq(walk(), LEAF MIDDLE OUTER);
}
END_TEST

START_TEST(a_vm_that_is_not_known_is_refused_by_name)
{
	struct error error;

	ck_assert_int_eq(start_vm(21, "", &error), 0);
	ck_assert_int_eq(start_vm(22, "", &error), -ENOTSUP);
	ck_assert_str_eq(error.text, "HotSpot 22 is not supported: only 17, 21 and 25 are");
	ck_assert_int_eq(start_vm(17, "_segmap", &error), -ENOTSUP);
	ck_assert_str_eq(error.text,
			 "this build of HotSpot 17 is not supported: its CodeHeap is laid out differently");
	set_words(vm.layout.variables[VM_TYPE_STRIDE], 0);
	ck_assert_int_eq(vm_layout_read(&vm.layout, &process, &error), -EAGAIN);
}
END_TEST

START_TEST(code_that_took_the_place_of_a_samples_does_not_name_it)
{
	start_thread();
	walk();

	uint64_t earlier_ns = now_ns();

	set_words(vm.layout.variables[VM_SWEEPS], 1);
	put_nmethod(2, 9, put_method("shop/Tax", "due"), put_method("shop/Tax", "rate"));
	ck_assert_str_eq(walk_at(in_leaf, earlier_ns), "[unreadable]:0 " MIDDLE OUTER);
	ck_assert_str_eq(walk(), "shop/Tax.rate:10 shop/Tax.due:12 " MIDDLE OUTER);
}
END_TEST

START_TEST(what_was_read_outlives_the_process)
{
	start_thread();
	walk();
	has_exited = true;
	ck_assert_str_eq(walk(), LEAF MIDDLE OUTER);
	ck_assert_str_eq(walk_at(in_leaf + 4, now_ns()), "[unreadable]:0 shop/Cart.total:0 " MIDDLE OUTER);
	ck_assert_str_eq(walk_at(in_leaf + 8 * SEGMENT, now_ns()), "[unreadable]:0 lost:0 ");
}
END_TEST

START_TEST(a_wild_pointer_ends_in_a_marked_frame)
{
	start_thread();
	stack[INTERPRETED_AT + VM_FRAME_METHOD] = 0xdeadbee8;
	ck_assert_str_eq(walk(), LEAF MIDDLE "[unreadable]:0 native:0 ");
	start_thread();
	set_words(leaf + 40, UINT64_MAX - 7);
	ck_assert_str_eq(walk(), "[unreadable]:0 lost:0 ");
	start_thread();
	memset(memory + segment_map, 200, HEAP_SIZE / SEGMENT);
	ck_assert_str_eq(walk(), "[unreadable]:0 lost:0 ");
}
END_TEST

START_TEST(loops_end)
{
	start_thread();
	memory[leaf + SCOPES_AT + 1] = 4;
	ck_assert_str_eq(walk(), "[unreadable]:0 shop/Cart.total:0 " MIDDLE OUTER);
	start_thread();
	stack[INTERPRETED_AT] = SLOT(INTERPRETED_AT);
	stack[INTERPRETED_AT + 1] = interpreter + 16;
	ck_assert_str_eq(walk(), LEAF "lost:0 ");
}
END_TEST

START_TEST(damaged_memory_never_derails_a_walk)
{
	unsigned int seed = 1, whole = 0;
	struct error error;

	for (int round = 0; round < 2000; round++) {
		start_thread();
		for (int i = 0; i < 24; i++) {
			memory[rand_r(&seed) % used] = rand_r(&seed);
			memory[HEAP + rand_r(&seed) % (16 * SEGMENT)] = rand_r(&seed);
		}
		((uint8_t *)stack)[rand_r(&seed) % sizeof(stack)] = rand_r(&seed);
		if (round % 4 || vm_layout_read(&vm.layout, &process, &error) == 0)
			whole += ends_with(walk_at(in_leaf + round % 32, now_ns()), "native:0 ");
	}
	ck_assert_uint_gt(whole, 0);
	ck_assert_uint_lt(whole, 2000);
}
END_TEST

UNIT_TESTS("hotspot", inlined_compiled_and_interpreted_frames_have_names_and_lines,
	   a_deoptimized_frame_keeps_its_place, a_vm_that_is_not_known_is_refused_by_name,
	   code_that_took_the_place_of_a_samples_does_not_name_it, what_was_read_outlives_the_process,
	   a_wild_pointer_ends_in_a_marked_frame, loops_end, damaged_memory_never_derails_a_walk)
