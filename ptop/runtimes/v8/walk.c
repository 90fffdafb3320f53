#include "ptop/runtimes/v8/walk.h"

#include "ptop/runtimes/v8/builtins.h"

#define WORD sizeof(uint64_t)
#define FRAME_WASM "(WebAssembly)"
#define FRAME_REGEXP "(regular expression)"

struct step {
	struct v8_walker *walker;
	struct v8 *v8;
	struct runtime_sample *sample;
	struct runtime_place *place;
	uint64_t *registers;
	struct v8_frame frame;
	int result;
};

static void add_frame(struct step *step, struct runtime_frame frame)
{
	step->result = step->result ?: step->sample->add_frame(step->sample, &frame);
}

static void add_scope(struct step *step, struct v8_scope scope)
{
	const struct intern *names = &step->v8->names;

	if (intern_key_size(names, scope.name))
		add_frame(step, (struct runtime_frame){ intern_key(names, scope.name),
							intern_key(names, scope.file), scope.line,
							scope.start_line });
}

static void add_site(struct step *step, const struct v8_code *code, const struct v8_function *function)
{
	struct v8_site site;

	v8_code_site(step->v8, code, function, step->registers[ARCH_PC] - step->place->is_call, &site);
	for (size_t i = 0; i < site.count; i++)
		add_scope(step, site.scopes[i]);
}

static bool find_function(struct step *step, const struct v8_code *code, struct v8_function *ret)
{
	struct v8_walker *walker = step->walker;

	return !v8_frame_kind(&step->frame) && v8_is_object(step->frame.closure) &&
	       v8_frame_function(step->v8, &walker->links, step->sample->snapshot, &walker->next_link,
				 &step->frame, code, ret);
}

/* A compiled frame may hold anything in these two slots, so this is only a hint. */
static bool seems_interpreted(const struct v8_frame *frame)
{
	return !v8_frame_kind(frame) && v8_is_object(frame->bytecode) &&
	       v8_is_integer(frame->bytecode_offset) && v8_integer(frame->bytecode_offset) > 0;
}

/* The frame has the offset only as of its last call. Both count from the tagged pointer. */
static struct v8_scope interpreted_scope(struct step *step, const struct v8_function *function)
{
	const struct v8_layout *layout = &step->v8->layout;
	uint64_t running = step->registers[layout->bytecode_offset_register];
	int64_t offset = v8_integer(step->frame.bytecode_offset);

	if (!step->place->is_call && step->registers[layout->bytecode_register] == step->frame.bytecode &&
	    running <= INT32_MAX)
		offset = running;
	return v8_function_at_bytecode(step->v8, function, step->frame.bytecode,
				       offset + 1 - layout->bytecode_start);
}

static int leave_frame(struct step *step)
{
	step->place->came_by_frame_pointer = true;
	return step->frame.pointer >= step->registers[ARCH_SP] &&
			       arch_step_frame_pointer(step->sample->snapshot, &step->place->registers)
		       ? RUNTIME_STEPPED
		       : RUNTIME_LOST;
}

/* What the frame holds says whose it is. `code`, if there is any, can only add lines and inlined functions.
 */
static int step_frame(struct step *step, const struct v8_code *code)
{
	const struct v8_layout *layout = &step->v8->layout;
	uint64_t kind = v8_frame_kind(&step->frame);
	struct v8_function function;

	if (kind == (uint64_t)layout->wasm_frame)
		add_frame(step, (struct runtime_frame){ FRAME_WASM });
	else if (kind == (uint64_t)layout->regexp_frame)
		add_frame(step, (struct runtime_frame){ FRAME_REGEXP });
	else if (kind || !step->frame.closure)
		; /* It only passes a call on, or is not made yet. */
	else if (!find_function(step, code, &function))
		add_frame(step, (struct runtime_frame){ RUNTIME_UNREADABLE });
	else if (code && v8_frame_runs(&step->frame, &function, code))
		add_site(step, code, &function);
	else if (function.script.object && seems_interpreted(&step->frame))
		add_scope(step, interpreted_scope(step, &function));
	else
		add_scope(step, function.scope);
	return leave_frame(step);
}

static bool is_frame_of(struct step *step, const struct v8_code *code)
{
	struct v8_function function;

	return find_function(step, code, &function) && v8_frame_runs(&step->frame, &function, code);
}

static bool returns_into_frame(struct step *step, uint64_t pc)
{
	struct v8_code code;

	return step->sample->is_anonymous(step->sample, pc) && !v8_builtin_known_original(step->v8, pc) &&
	       v8_code_find(step->v8, pc - 1, &code) && is_frame_of(step, &code);
}

/* For a leaf that has no frame of its own, when its caller is the compiled code that the frame belongs to. */
static bool return_to_code(struct step *step)
{
	struct registers caller = step->place->registers;
	uint64_t sp = caller.values[ARCH_SP], word = 0;

	/* Without a link register, the address is on top of the stack, or under a frame pointer just pushed.
	 */
	if (ARCH_RETURN_ADDRESS == ARCH_PC) {
		if (snapshot_read(step->sample->snapshot, sp, &word) && word == step->frame.pointer)
			snapshot_read(step->sample->snapshot, sp += WORD, &word);
		caller.values[ARCH_PC] = word;
		caller.values[ARCH_SP] = sp + WORD;
	}
	arch_return(&caller);
	if (v8_frame_kind(&step->frame) || !returns_into_frame(step, caller.values[ARCH_PC]))
		return false;
	step->place->registers = caller;
	return true;
}

/* The interpreter is made of built-in functions, some of which make a frame before they call another. */
static bool works_for_interpreter(struct step *step)
{
	const struct snapshot *snapshot = step->sample->snapshot;
	struct step outer = *step;
	struct v8_function function;
	uint64_t fp;

	if (v8_frame_kind(&step->frame) == (uint64_t)step->v8->layout.stub_frame &&
	    snapshot_read(snapshot, step->frame.pointer, &fp))
		outer.frame = v8_frame_read(snapshot, fp, step->frame.pointer);
	return seems_interpreted(&outer.frame) && find_function(&outer, NULL, &function) &&
	       function.script.object;
}

static int step_builtin_leaf(struct step *step)
{
	step->place->keeps_native_frame = true;
	if (return_to_code(step))
		return RUNTIME_STEPPED;
	if (works_for_interpreter(step)) {
		step->place->keeps_native_frame = false;
		return step_frame(step, NULL);
	}
	step->walker->resumed_ns = step->v8->sample_ns;
	step->walker->resumed_sp = step->registers[ARCH_SP];
	return RUNTIME_INTERRUPTED;
}

/* In a prologue or an epilogue, the frame is the caller's or is not whole, and only the code knows its name.
 */
static int step_compiled_leaf(struct step *step, const struct v8_code *code)
{
	struct v8_function function;

	if (is_frame_of(step, code))
		return step_frame(step, code);
	if (code->tier == V8_OPTIMIZED && v8_code_covers_sample(step->v8, code) &&
	    v8_function_find(step->v8, &code->function, &function))
		add_scope(step, function.scope);
	if (step->frame.closure && return_to_code(step))
		return RUNTIME_STEPPED;
	return step_frame(step, NULL);
}

static int step_generated(struct step *step)
{
	struct v8 *v8 = step->v8;
	struct runtime_place *place = step->place;
	uint64_t pc = step->registers[ARCH_PC] - place->is_call, kind = v8_frame_kind(&step->frame);
	uint64_t original = v8_builtin_known_original(v8, pc);
	struct v8_code code;

	if (kind && (place->is_call || kind == (uint64_t)v8->layout.wasm_frame))
		return step_frame(step, NULL);
	if (!original && v8_code_find(v8, pc, &code))
		return place->is_call ? step_frame(step, &code) : step_compiled_leaf(step, &code);
	original = original ?: v8_builtin_original(v8, pc);
	if (!original || original == pc || place->is_call)
		return step_frame(step, NULL);
	step->registers[ARCH_PC] = original;
	return RUNTIME_INTERRUPTED;
}

int v8_walk(struct v8_walker *walker, struct runtime_sample *sample, struct runtime_place *place)
{
	uint64_t *registers = place->registers.values, time_ns = sample->snapshot->header.time_ns;
	bool is_resumed = walker->resumed_ns == time_ns && walker->resumed_sp == registers[ARCH_SP];
	struct step step = { walker, &walker->v8, sample, place, registers };
	int taken;

	walker->resumed_sp = 0;
	if (!place->is_call) {
		v8_start_sample(step.v8, sample->process, time_ns);
		walker->next_link = 0;
	}
	if (!place->is_anonymous && !v8_is_builtin(step.v8, place->own_address))
		return RUNTIME_NOT_MINE;
	step.frame = v8_frame_read(sample->snapshot, registers[ARCH_FP], registers[ARCH_SP]);
	if (place->is_anonymous)
		taken = step_generated(&step);
	else
		taken = place->is_call || is_resumed ? step_frame(&step, NULL) : step_builtin_leaf(&step);
	return step.result ?: taken;
}
