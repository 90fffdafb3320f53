#include "ptop/runtimes/v8/code.h"

#include "ptop/runtimes/chain.h"
#include "ptop/runtimes/v8/positions.h"
#include "ptop/runtimes/v8/translations.h"

#define CHUNK_BYTES 4096
#define HEADER_ALIGNMENT 16
#define HEADER_BYTES_MAX 64
#define CODE_BYTES_MAX MIB
#define KIND_MASK 0xf

/* What optimized code keeps for deoptimizing, by its distance from the table of inlined calls.
 */
#define DEOPT_SERIAL (-2)
#define DEOPT_FUNCTION (-1)
#define DEOPT_EXITS 1
#define DEOPT_FIRST_TRANSLATION 5
#define DEOPT_FIRST_EXIT 6
#define DEOPT_ENTRY_ITEMS 3

#define EXIT_BYTES 4
#define CHECK_DISTANCE_MAX 256

struct inlined_call {
	uint64_t position;
	int32_t function, padding; /* an index of the literals, or -1 for the outermost function */
};

static uint64_t deopt_item(struct v8 *v8, const struct v8_code *code, int64_t distance)
{
	return v8_item(v8, code->deopt_data, v8->layout.deopt_inlining + distance);
}

/* Instructions follow a header, which points to a Code object, which points back at them. */
static bool read_header(struct v8 *v8, uint64_t header, struct v8_code *ret)
{
	const struct v8_layout *layout = &v8->layout;
	uint8_t object[MAX(layout->code_size, MAX(layout->code_flags, V8_CODE_START)) + sizeof(uint64_t)];
	uint64_t words[2];

	if (!v8_read(v8, header, words, sizeof(words)) ||
	    v8_map_type(v8, words[0]) != layout->instructions_type || !v8_is_object(words[1]) ||
	    !v8_read(v8, v8_address(words[1]), object, sizeof(object)) ||
	    v8_map_type(v8, word_at(object, 0)) != layout->code_type)
		return false;

	int kind = number_at(object, layout->code_flags, 1) & KIND_MASK;

	*ret = (struct v8_code){ header,
				 words[1],
				 word_at(object, V8_CODE_START),
				 number_at(object, layout->code_size, sizeof(uint32_t)),
				 (kind >= layout->baseline_kind) + (kind > layout->baseline_kind),
				 word_at(object, layout->code_deopt_data),
				 word_at(object, layout->code_positions) };
	if (ret->tier == V8_OPTIMIZED)
		ret->serial = deopt_item(v8, ret, DEOPT_SERIAL);
	return ret->start - header <= HEADER_BYTES_MAX;
}

static bool find_owner(struct v8 *v8, struct v8_code *code)
{
	uint64_t owner = code->tier == V8_OPTIMIZED ? deopt_item(v8, code, DEOPT_FUNCTION) : code->deopt_data;
	int type = v8_type(v8, owner);

	if (type == v8->layout.shared_wrapper_type || type == v8->layout.interpreter_data_type)
		owner = v8_field(v8, owner, V8_WRAPPED);
	if (code->tier == V8_BASELINE)
		code->bytecode = owner;
	return code->tier != V8_OPTIMIZED || v8_identify(v8, owner, &code->function);
}

/* The code with that header, read no earlier than the sample. */
static bool code_at(struct v8 *v8, uint64_t header, struct v8_code *ret)
{
	const struct v8_key key = { V8_CODE, { header } };
	struct v8_code *known = v8_recall(v8, key), code;
	uint64_t now_ns;

	if (known && v8_is_fresh(v8, known->last_read_ns)) {
		*ret = *known;
		return true;
	}
	now_ns = clock_ns(CLOCK_MONOTONIC);

	bool is_there = read_header(v8, header, &code);

	if (known && (is_there ? !memcmp(known, &code, offsetof(struct v8_code, function)) : v8->is_gone)) {
		known->last_read_ns = now_ns;
		*ret = *known;
		return true;
	}
	if (!is_there || !find_owner(v8, &code))
		return false;
	code.first_read_ns = code.last_read_ns = now_ns;
	v8_remember(v8, key, &code, sizeof(code));
	*ret = code;
	return true;
}

/* The nearest header at or before `pc`, or 0. */
static uint64_t find_header(struct v8 *v8, uint64_t pc)
{
	uint64_t words[CHUNK_BYTES / sizeof(uint64_t)];

	for (uint64_t end = (pc | (HEADER_ALIGNMENT - 1)) + 1, start;
	     pc + HEADER_ALIGNMENT - end < CODE_BYTES_MAX; end = start) {
		start = (end - 1) & -(uint64_t)CHUNK_BYTES;
		if (!v8_read(v8, start, words, end - start))
			break;
		for (size_t i = (end - start) / sizeof(*words); i >= 2; i -= 2)
			if (v8_is_object(words[i - 2]) && v8_is_object(words[i - 1]) &&
			    v8_map_type(v8, words[i - 2]) == v8->layout.instructions_type)
				return start + (i - 2) * sizeof(*words);
	}
	return 0;
}

bool v8_code_find(struct v8 *v8, uint64_t pc, struct v8_code *ret)
{
	const struct v8_key key = { V8_CODE_AROUND, { pc } };
	const struct search {
		uint64_t header, time_ns;
	} *known = v8_recall(v8, key);
	struct search search = known ? *known : (struct search){};

	if (search.header && code_at(v8, search.header, ret) && pc - ret->start < ret->size)
		return true;
	if (known && v8_is_fresh(v8, search.time_ns))
		return false;
	search.time_ns = clock_ns(CLOCK_MONOTONIC);
	search.header = find_header(v8, pc);
	v8_remember(v8, key, &search, sizeof(search));
	return search.header && code_at(v8, search.header, ret) && pc - ret->start < ret->size;
}

static struct v8_scope baseline_scope(struct v8 *v8, const struct v8_code *code,
				      const struct v8_function *function, uint64_t offset)
{
	auto_buffer struct buffer table = {}, bytecode = {};

	if (!v8_read_table(v8, code->positions, &table) ||
	    !v8_read_bytes(v8, code->bytecode, v8->layout.bytecode_start, &bytecode))
		return function->scope;
	return v8_function_at_bytecode(v8, function, code->bytecode,
				       v8_baseline_bytecode(&v8->layout, &table, &bytecode, offset));
}

static bool find_inlined(struct v8 *v8, const struct v8_code *code, int32_t index, struct v8_function *ret)
{
	uint64_t literals = v8_item(v8, code->deopt_data, v8->layout.deopt_literals);
	struct v8_identity identity;

	return v8_identify(v8, v8_item(v8, literals, index), &identity) &&
	       v8_function_find(v8, &identity, ret);
}

/* Adds the inlined functions, and leaves `position` in the outermost. Of too many, the innermost go. */
static bool add_inlined(struct v8 *v8, const struct v8_code *code, const struct v8_function *outermost,
			struct v8_position *position, struct v8_site *site)
{
	auto_buffer struct buffer calls = {};

	if (position->inlining >= 0 && !v8_read_table(v8, deopt_item(v8, code, 0), &calls))
		return false;
	/* A call is listed after the one that it is in, so this ends. */
	for (int32_t bound = calls.count / sizeof(struct inlined_call); position->inlining >= 0;) {
		struct v8_function function = *outermost;
		struct inlined_call call;

		if (position->inlining >= bound)
			return false;
		bound = position->inlining;
		memcpy(&call, calls.items + bound * sizeof(call), sizeof(call));
		if (call.function >= 0 && !find_inlined(v8, code, call.function, &function))
			return false;
		if (site->count == V8_INLINED_MAX - 1)
			memmove(site->scopes, site->scopes + 1, --site->count * sizeof(*site->scopes));
		site->scopes[site->count++] = v8_function_at(v8, &function, position->offset);
		*position = v8_position_unpack(call.position);
	}
	return true;
}

/* The table follows the instructions. */
static int64_t find_safepoint(struct v8 *v8, const struct v8_code *code, uint64_t return_offset)
{
	uint64_t table = code->start + code->size;
	uint8_t header[V8_SAFEPOINTS_HEADER_BYTES];
	size_t size = v8_read(v8, table, header, sizeof(header)) ? v8_safepoints_size(header) : 0;
	auto_free uint8_t *rows = size && size <= CODE_BYTES_MAX ? malloc(size) : NULL;

	return rows && v8_read(v8, table + sizeof(header), rows, size)
		       ? v8_safepoint_at(header, rows, return_offset)
		       : -1;
}

/* The nearest check in that direction. It is a branch to one of the exits, which have the same order. */
static int64_t find_check(struct v8 *v8, const struct v8_code *code, int64_t offset, int direction)
{
	int64_t exits = v8_integer(deopt_item(v8, code, DEOPT_EXITS)),
		first = MAX(offset - CHECK_DISTANCE_MAX, 0), end = MIN(offset + CHECK_DISTANCE_MAX, exits);
	uint8_t bytes[2 * CHECK_DISTANCE_MAX + V8_BRANCH_BYTES];

	if (offset >= end || !v8_read(v8, code->start + first, bytes, end - first + V8_BRANCH_BYTES))
		return -1;
	for (int64_t at = offset - (direction < 0); at >= first && at < end; at += direction) {
		int64_t target = at + v8_branch_distance(bytes + (at - first)),
			entry = (target - exits) / EXIT_BYTES;

		if (target >= exits &&
		    v8_integer(deopt_item(v8, code, DEOPT_FIRST_EXIT + DEOPT_ENTRY_ITEMS * entry)) == target)
			return entry;
	}
	return -1;
}

static size_t translate(struct v8 *v8, const struct v8_code *code, int64_t entry,
			struct v8_translated_frame frames[V8_INLINED_MAX])
{
	auto_buffer struct buffer table = {};

	if (entry < 0 || !v8_read_table(v8, v8_item(v8, code->deopt_data, 0), &table))
		return 0;

	uint64_t start = deopt_item(v8, code, DEOPT_FIRST_TRANSLATION + DEOPT_ENTRY_ITEMS * entry);

	return v8_translation_frames(&table, v8_integer(start), frames, V8_INLINED_MAX);
}

/* Away from a call, it is in the functions that the checks on both sides of it are in. */
static size_t translate_at(struct v8 *v8, const struct v8_code *code, uint64_t offset,
			   struct v8_translated_frame frames[V8_INLINED_MAX])
{
	struct v8_translated_frame before[V8_INLINED_MAX];
	size_t count = translate(v8, code, find_safepoint(v8, code, offset + 1), frames), shared = 0;

	if (count)
		return count;
	count = translate(v8, code, find_check(v8, code, offset, 1), frames);

	size_t count_before = translate(v8, code, find_check(v8, code, offset, -1), before);

	while (shared < MIN(count, count_before) && frames[shared].function == before[shared].function)
		shared++;
	return shared;
}

static struct v8_scope add_translated(struct v8 *v8, const struct v8_code *code,
				      const struct v8_function *outermost, uint64_t offset,
				      struct v8_site *site)
{
	struct v8_translated_frame frames[V8_INLINED_MAX];
	size_t count = translate_at(v8, code, offset, frames);
	struct v8_function function;

	while (count-- && find_inlined(v8, code, frames[count].function, &function)) {
		struct v8_scope scope =
			v8_function_at_bytecode(v8, &function, v8_function_bytecode(v8, &function.identity),
						frames[count].bytecode_offset);

		if (!count && v8_is_same_function(&function.identity, &outermost->identity))
			return scope;
		site->scopes[site->count++] = scope;
	}
	site->count = 0;
	return outermost->scope;
}

static struct v8_scope add_optimized(struct v8 *v8, const struct v8_code *code,
				     const struct v8_function *function, uint64_t offset,
				     struct v8_site *site)
{
	/* A frame that is to be deoptimized returns to one of these exits, and no longer to where it was. */
	int32_t exits = v8_integer(deopt_item(v8, code, DEOPT_EXITS));
	auto_buffer struct buffer table = {};

	if (!v8_read_table(v8, code->positions, &table))
		return v8->layout.has_bare_maglev_code ? add_translated(v8, code, function, offset, site)
						       : function->scope;
	if (exits > 0 && offset + 1 >= (uint64_t)exits)
		return function->scope;

	struct v8_position position = v8_position_at(&v8->layout, &table, offset);

	if (add_inlined(v8, code, function, &position, site))
		return v8_function_at(v8, function, position.offset);
	site->count = 0;
	return function->scope;
}

static size_t size_of_site(const struct v8_site *site)
{
	return offsetof(struct v8_site, scopes) + site->count * sizeof(*site->scopes);
}

void v8_code_site(struct v8 *v8, const struct v8_code *code, const struct v8_function *function, uint64_t pc,
		  struct v8_site *ret)
{
	const struct v8_key key = { V8_CODE_SITE, { pc, code->first_read_ns, function->identity.shared } };
	const struct v8_site *known = v8_recall(v8, key);

	if (known) {
		memcpy(ret, known, size_of_site(known));
		return;
	}
	ret->count = 0;

	struct v8_scope outermost = code->tier == V8_BASELINE
					    ? baseline_scope(v8, code, function, pc - code->start)
					    : add_optimized(v8, code, function, pc - code->start, ret);

	ret->scopes[ret->count++] = outermost;
	v8_remember(v8, key, ret, size_of_site(ret));
}
