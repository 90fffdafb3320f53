#include "ptop/runtimes/hotspot/hotspot.h"

#include "ptop/runtimes/hotspot/callers.h"

#define FRAME_FROZEN "[frozen frames]"
/* From the probe on the VM's allocator out to the Java code that called it. */
#define ALLOCATOR_FRAMES_MAX 16

struct step {
	struct vm_walk walk;
	int result;
};

static void add_frame(struct step *step, struct runtime_frame frame)
{
	step->result = step->result ?: step->walk.sample->add_frame(step->walk.sample, &frame);
}

static void add_scope(struct step *step, struct vm_scope scope)
{
	const struct intern *strings = &step->walk.vm->strings;

	add_frame(step,
		  (struct runtime_frame){ intern_key(strings, scope.name), intern_key(strings, scope.file),
					  scope.line, scope.start_line });
}

static void add_unreadable(struct step *step)
{
	add_frame(step, (struct runtime_frame){ RUNTIME_UNREADABLE });
}

static void add_site(struct step *step, const struct vm_blob *blob, const struct vm_site *site)
{
	const struct vm *vm = step->walk.vm;

	if (site->is_unreadable)
		add_unreadable(step);
	if (!site->scope_count)
		add_scope(step, blob->scope);
	for (size_t i = 0; i < site->scope_count; i++)
		add_scope(step, vm->scopes.items[site->first_scope + i]);
}

static void add_method(struct step *step, const struct vm_method *method, uint64_t bytecode)
{
	const struct vm *vm = step->walk.vm;

	if (method && vm_tenure_covers_sample(vm, &method->tenure))
		add_scope(step, vm_method_scope(vm, method, bytecode - method->bytecodes));
	else
		add_unreadable(step);
}

/* At a method's entry, registers hold it and the caller's sp. At its exit, the time is the caller's. */
static bool step_unfinished(struct step *step)
{
	struct vm_walk *walk = &step->walk;
	const uint64_t *registers = walk->registers->values;

	if (!vm_leave_unfinished(walk))
		return false;

	bool is_entering = walk->caller.sp == registers[VM_CALLER_SP_REGISTER(walk->vm->layout.version)] ||
			   walk->caller.fp != walk->frame.fp;
	const struct vm_method *method =
		is_entering ? vm_method_find(walk->vm, registers[VM_METHOD_REGISTER]) : NULL;

	if (method)
		add_method(step, method, method->bytecodes);
	return true;
}

static bool step_interpreted(struct step *step)
{
	struct vm_walk *walk = &step->walk;
	uint64_t fp = walk->frame.fp, bytecode = vm_walk_slot(walk, fp, VM_FRAME_BYTECODE);

	/* Until a method has made its frame, the frame pointer is that of one which is in a call. */
	if (!walk->is_call &&
	    (vm_walk_slot(walk, fp, VM_FRAME_LAST_SP) || !vm_walk_interpreted_method(walk, walk->frame)) &&
	    step_unfinished(step))
		return true;

	const struct vm_method *method = vm_walk_interpreted_method(walk, walk->frame);
	uint64_t running = walk->registers->values[VM_BYTECODE_REGISTER];

	/* The frame has the place only as of its last call. */
	if (method && !walk->is_call && running - method->bytecodes < method->bytecode_count)
		bytecode = running;
	add_method(step, method, bytecode);
	return vm_leave_interpreted(walk);
}

/*
 * Code that may not have been there at the time of the sample is believed if it fits the stack exactly. A
 * class that was loaded in place of its twin would fit too, so none may have been unloaded.
 */
static bool fits_the_stack(const struct vm_walk *walk, const struct vm_blob *blob, const struct vm_site *site)
{
	const struct vm_epoch *classes = &walk->vm->class_epoch;

	return classes->address && classes->changed_ns <= walk->vm->sample_ns &&
	       ((walk->is_call && site->is_safepoint) || vm_caller_still_calls(walk, blob));
}

static bool step_compiled(struct step *step, const struct vm_blob *blob, const struct vm_site *site)
{
	struct vm_walk *walk = &step->walk;
	bool has_caller = vm_leave_compiled(walk, blob, site);

	if (vm_tenure_covers_sample(walk->vm, &blob->tenure) ||
	    (has_caller && fits_the_stack(walk, blob, site)))
		add_site(step, blob, site);
	else
		add_unreadable(step);
	return has_caller;
}

static bool step_generated(struct step *step)
{
	struct vm_walk *walk = &step->walk;
	struct vm *vm = walk->vm;
	struct vm_blob blob;

	if (walk->frame.pc == vm->call_stub_return)
		return vm_leave_call_stub(walk);
	if (walk->is_call && walk->frame.pc == vm->return_barrier) {
		add_frame(step, (struct runtime_frame){ FRAME_FROZEN });
		return vm_leave_continuation(walk);
	}
	if (!vm_blob_find(vm, walk->frame.pc, &blob)) {
		add_unreadable(step);
		return false;
	}
	if (blob.kind == VM_BLOB_INTERPRETER)
		return step_interpreted(step);

	struct vm_site site =
		vm_site_find(vm, &blob, vm_walk_original_pc(walk, &blob, walk->frame), walk->is_call);

	if (blob.kind == VM_BLOB_COMPILED)
		return step_compiled(step, &blob, &site);
	/* Which stub leads into the VM depends only on how its caller happened to be compiled. */
	if (!walk->is_call)
		add_site(step, &blob, &site);
	return vm_leave_stub(walk, &blob, &site);
}

static int step_frame(void *state, struct runtime_sample *sample, struct runtime_place *place)
{
	const struct sample_record *header = &sample->snapshot->header;
	uint64_t *registers = place->registers.values;
	struct vm *vm = state;
	struct step step = { { vm,
			       sample,
			       &place->registers,
			       place->is_call,
			       { registers[ARCH_PC], registers[ARCH_SP], registers[ARCH_FP] } } };

	if (!place->is_call) {
		vm_start_sample(vm, sample->process, header->time_ns);
		vm->frames_to_hide = header->source == SOURCE_HEAP ? ALLOCATOR_FRAMES_MAX : 0;
	}
	if (!vm_is_in_code_cache(vm, registers[ARCH_PC]))
		return vm->frames_to_hide && vm->frames_to_hide-- ? RUNTIME_NAMED : RUNTIME_NOT_MINE;
	vm->frames_to_hide = 0;
	if (!step_generated(&step))
		return step.result ?: RUNTIME_LOST;
	registers[ARCH_RETURN_ADDRESS] = step.walk.caller.pc;
	arch_return(&place->registers);
	registers[ARCH_SP] = step.walk.caller.sp;
	registers[ARCH_FP] = step.walk.caller.fp;
	return step.result ?: RUNTIME_STEPPED;
}

static bool may_be_in(const char *name)
{
	return starts_with(name, "libjvm.so");
}

static bool recognise(struct module *module, const char *path)
{
	(void)path;
	return module_exports(module, "gHotSpotVMStructs");
}

static int attach(struct runtime_process *process, const struct runtime_file *file, void **ret_state,
		  struct error *error)
{
	auto_free struct vm *vm = calloc(1, sizeof(*vm));

	if (!vm)
		return -ENOMEM;
	vm_layout_find_variables(&vm->layout, file);

	int result = vm_layout_read(&vm->layout, process, error);

	if (result < 0)
		return result;
	vm_start_sample(vm, process, 0);
	*ret_state = take_pointer(vm);
	return 0;
}

static void detach(void *state)
{
	vm_forget(state);
	free(state);
}

const struct runtime hotspot_runtime = {
	.name = "Java",
	.mapping = "[java]",
	.needs_memory = true,
	.may_be_in = may_be_in,
	.recognise = recognise,
	.attach = attach,
	.detach = detach,
	.step = step_frame,
};
