#include "ptop/runtimes/v8/frames.h"

#include "ptop/runtimes/chain.h"

#define WORD ((int)sizeof(uint64_t))

struct v8_links v8_links_for(const struct v8_layout *layout)
{
	struct v8_links links = { { .base = RECIPE_FRAME_POINTER, .links_max = CHAIN_LINKS_MAX } };
	struct recipe *recipe = &links.recipe;
	const int script = v8_shared_script_at(layout), number = v8_shared_number_at(layout);

	links.closure_at =
		recipe_copy(recipe, LINK_RECORD, V8_FRAME_FUNCTION, V8_FRAME_CONTEXT) + V8_FRAME_FUNCTION;
	links.shared_at = recipe_copy(recipe, links.closure_at, layout->function_shared,
				      layout->function_shared + WORD) +
			  layout->function_shared;

	int shared = recipe_copy(recipe, links.shared_at, script, number + sizeof(uint32_t));

	links.number_at = shared + number;
	links.script_id_at =
		recipe_copy(recipe, shared + script, V8_SCRIPT_ID, V8_SCRIPT_ID + WORD) + V8_SCRIPT_ID;
	return links;
}

static uint64_t read_slot(const struct snapshot *snapshot, uint64_t address, uint64_t sp)
{
	uint64_t word = 0;

	return address >= sp && snapshot_read(snapshot, address, &word) ? word : 0;
}

struct v8_frame v8_frame_read(const struct snapshot *snapshot, uint64_t fp, uint64_t sp)
{
	return (struct v8_frame){ fp, read_slot(snapshot, fp + V8_FRAME_CONTEXT, sp),
				  read_slot(snapshot, fp + V8_FRAME_FUNCTION, sp),
				  read_slot(snapshot, fp + V8_FRAME_BYTECODE, sp),
				  read_slot(snapshot, fp + V8_FRAME_BYTECODE_OFFSET, sp) };
}

bool v8_frame_runs(const struct v8_frame *frame, const struct v8_function *function,
		   const struct v8_code *code)
{
	if (code->tier == V8_BASELINE)
		return code->bytecode == frame->bytecode;
	return code->tier == V8_OPTIMIZED && v8_is_same_function(&code->function, &function->identity);
}

static bool find_copied(const struct v8_links *links, const struct chain_copy *chain, size_t *next,
			const struct v8_frame *frame, struct v8_identity *ret)
{
	if (chain->link_size != links->recipe.link_size)
		return false;
	while (*next < chain->count && link_header(chain_link(chain, *next)).address < frame->pointer)
		++*next;

	const uint8_t *link = *next < chain->count ? chain_link(chain, *next) : NULL;

	if (!link || link_header(link).address != frame->pointer ||
	    word_at(link, links->closure_at) != frame->closure)
		return false;
	*ret = (struct v8_identity){ word_at(link, links->shared_at), word_at(link, links->script_id_at),
				     number_at(link, links->number_at, sizeof(uint32_t)) };
	return true;
}

/* What a closure's address holds now, which may be another closure or nothing. */
struct closure {
	struct v8_identity identity;
	uint64_t context, bytecode, read_ns;
};

static struct closure read_closure(struct v8 *v8, uint64_t object)
{
	const struct v8_key key = { V8_LATE_FUNCTION, { object } };
	const struct closure *known = v8_recall(v8, key);
	struct closure closure = { .read_ns = clock_ns(CLOCK_MONOTONIC) };

	if (known && v8_is_fresh(v8, known->read_ns))
		return *known;
	/* The types of classes' constructors follow that of plain functions. */
	if (v8_type(v8, object) >= v8->layout.function_type &&
	    v8_identify(v8, v8_field(v8, object, v8->layout.function_shared), &closure.identity)) {
		closure.context = v8_field(v8, object, v8->layout.function_context);
		closure.bytecode = v8_function_bytecode(v8, &closure.identity);
	}
	if (known && v8->is_gone)
		return *known;
	v8_remember(v8, key, &closure, sizeof(closure));
	return closure;
}

/* Bytecode does not point to its function, but it outlives closures, so other samples tell whose it is. */
struct owner {
	struct v8_identity identity;
	uint64_t sampled_ns, read_ns;
};

static void remember_owner(struct v8 *v8, uint64_t bytecode, const struct v8_identity *identity)
{
	const struct v8_key key = { V8_BYTECODE_OWNER, { bytecode } };
	const struct owner *known = v8_recall(v8, key);

	if (v8_is_object(bytecode) && (!known || memcmp(&known->identity, identity, sizeof(*identity)) != 0))
		v8_remember(v8, key, &(struct owner){ *identity, v8->sample_ns }, sizeof(*known));
}

static bool recall_owner(struct v8 *v8, uint64_t bytecode, struct v8_identity *ret)
{
	struct owner *owner = v8_recall(v8, (struct v8_key){ V8_BYTECODE_OWNER, { bytecode } });

	if (!owner || owner->sampled_ns > v8->sample_ns)
		return false;
	if (!v8_is_fresh(v8, owner->read_ns)) {
		if (v8_function_bytecode(v8, &owner->identity) != bytecode)
			return false;
		owner->read_ns = clock_ns(CLOCK_MONOTONIC);
	}
	*ret = owner->identity;
	return true;
}

/*
 * Native code that has no frame pointer hides the chain from the probes. The closure is then read late, and
 * believed if the frame's code agrees with it. Code alone will do if it was known before the sample.
 */
static bool find_late(struct v8 *v8, const struct v8_frame *frame, const struct v8_code *code,
		      struct v8_identity *ret)
{
	bool is_optimized = code && code->tier == V8_OPTIMIZED;

	if (is_optimized && v8_code_covers_sample(v8, code)) {
		*ret = code->function;
		return true;
	}
	if (!is_optimized && recall_owner(v8, frame->bytecode, ret))
		return true;

	struct closure closure = read_closure(v8, frame->closure);

	*ret = closure.identity;
	if (!closure.identity.shared)
		return false;
	if (is_optimized)
		return v8_is_same_function(&code->function, &closure.identity);
	/* A built-in function has no bytecode. */
	return closure.bytecode ? closure.bytecode == frame->bytecode
				: !code && closure.context == frame->context;
}

bool v8_frame_function(struct v8 *v8, const struct v8_links *links, const struct snapshot *snapshot,
		       size_t *next_link, const struct v8_frame *frame, const struct v8_code *code,
		       struct v8_function *ret)
{
	struct v8_identity identity;

	if (!(find_copied(links, &snapshot->chains[RECIPE_FRAMES], next_link, frame, &identity) ||
	      find_late(v8, frame, code, &identity)) ||
	    !v8_function_find(v8, &identity, ret))
		return false;
	if (ret->script.object && (code ? code->tier == V8_BASELINE : v8_is_integer(frame->bytecode_offset)))
		remember_owner(v8, frame->bytecode, &identity);
	return true;
}
