#include "ptop/runtimes/hotspot/callers.h"

#define WORD sizeof(uint64_t)
#define LINK_BYTES (2 * WORD)
/* A collector's barrier may save every vector register below the frame. */
#define SEARCH_BYTES 2560
/* The arguments of the method that the VM calls, and what the call stub saves. */
#define CALL_STUB_BYTES_MAX 4096

/* How many frames above a supposed caller must hold up too. Earlier calls leave short runs that do. */
#define ALONE 0
#define WITH_ITS_CALLERS 8

static uint64_t without_signature(uint64_t return_address)
{
	struct registers registers;

	registers.values[ARCH_RETURN_ADDRESS] = return_address;
	arch_return(&registers);
	return registers.values[ARCH_PC];
}

/* The caller of a frame that ends at `end`, in the caller's frame pointer and the return address. */
static struct vm_frame linked_at(const struct vm_walk *walk, uint64_t end)
{
	return (struct vm_frame){ without_signature(vm_walk_slot(walk, end, -1)), end,
				  vm_walk_slot(walk, end, -2) };
}

static bool has_room_for_interpreted(struct vm_frame frame)
{
	return frame.fp % WORD == 0 && frame.fp >= frame.sp - VM_FRAME_BYTECODE * WORD;
}

const struct vm_method *vm_walk_interpreted_method(const struct vm_walk *walk, struct vm_frame frame)
{
	uint64_t bytecode = vm_walk_slot(walk, frame.fp, VM_FRAME_BYTECODE);

	if (!has_room_for_interpreted(frame) || !vm_walk_slot(walk, frame.fp, 1))
		return NULL;

	const struct vm_method *method =
		vm_method_find(walk->vm, vm_walk_slot(walk, frame.fp, VM_FRAME_METHOD));

	return method && (!method->bytecode_count || bytecode - method->bytecodes < method->bytecode_count)
		       ? method
		       : NULL;
}

uint64_t vm_walk_original_pc(const struct vm_walk *walk, const struct vm_blob *blob, struct vm_frame frame)
{
	if (frame.pc != blob->deopt_handlers[0] && frame.pc != blob->deopt_handlers[1])
		return frame.pc;

	uint64_t pc = vm_walk_slot(walk, frame.sp + blob->original_pc_at, 0);

	return pc >= blob->code && pc < blob->end ? pc : frame.pc;
}

/*
 * The locals lie above the return address, so the caller's sp is kept apart. On arm64 an interpreted caller's
 * lies below the link, and it has no use for it.
 */
static struct vm_frame interpreted_caller(const struct vm_walk *walk, uint64_t link, uint64_t caller_sp)
{
	struct vm_frame caller = linked_at(walk, link + LINK_BYTES);

	caller.sp = MAX(caller.sp, caller_sp);
	return caller;
}

/* A call to a method leads there through a stub that has no frame, or one that first resolves the call. */
static bool can_lead_to(const struct vm *vm, const struct vm_blob *callee, const struct vm_blob *blob)
{
	if (callee->kind == VM_BLOB_COMPILED)
		return !callee->frame_bytes || callee->scope.name == blob->scope.name;
	return blob->kind != VM_BLOB_COMPILED || (callee->kind == VM_BLOB_STUBS && !callee->frame_bytes) ||
	       strstr(intern_key(&vm->strings, callee->scope.name), "resolve");
}

static bool fits_call(struct vm *vm, const struct vm_blob *caller, const struct vm_site *site,
		      uint64_t target, const struct vm_blob *blob)
{
	struct vm_blob callee;

	/* On arm64, a far call goes by a trampoline in the caller's own blob. */
	if (vm_blob_find(vm, target, &callee) && callee.serial != caller->serial)
		return can_lead_to(vm, &callee, blob);
	return blob->kind != VM_BLOB_COMPILED || site->is_safepoint || site->is_unreadable ||
	       caller->pc_descs_end <= caller->pc_descs;
}

/*
 * A stack is littered with the return addresses of earlier calls, which went elsewhere. The VM redirects
 * calls as it goes, so either what the call was or what it is now will do.
 */
static bool can_have_called(const struct vm_walk *walk, struct vm_frame frame, const struct vm_blob *blob)
{
	struct vm *vm = walk->vm;
	struct vm_blob caller;
	struct vm_code code;

	if (!vm_blob_find(vm, frame.pc, &caller) || caller.kind != VM_BLOB_COMPILED)
		return true;

	uint64_t pc = vm_walk_original_pc(walk, &caller, frame);
	struct vm_site site = vm_site_find(vm, &caller, pc, true);

	return fits_call(vm, &caller, &site, site.callee, blob) ||
	       (vm_code_read(vm, pc, &code) &&
		fits_call(vm, &caller, &site, vm_arch_callee(&code, pc), blob));
}

static bool can_resume(const struct vm_walk *walk, struct vm_frame frame, unsigned int proof)
{
	struct vm *vm = walk->vm;
	struct vm_frame caller;
	struct vm_blob blob;

	if (!vm_is_in_code_cache(vm, frame.pc))
		return false;
	if (frame.pc == vm->call_stub_return)
		return frame.fp - frame.sp <= CALL_STUB_BYTES_MAX;
	if (frame.pc == vm->return_barrier)
		return true;
	if (!vm_blob_find(vm, frame.pc, &blob))
		return false;
	if (blob.kind == VM_BLOB_INTERPRETER) {
		/* Its method may be gone, and the frames above it can still be had. */
		caller = interpreted_caller(walk, frame.fp, vm_walk_slot(walk, frame.fp, VM_FRAME_CALLER_SP));
		return has_room_for_interpreted(frame) &&
		       (proof ? can_resume(walk, caller, proof - 1) : vm_is_in_code_cache(vm, caller.pc));
	}
	caller = linked_at(walk, frame.sp + blob.frame_bytes);
	return vm_site_find(vm, &blob, vm_walk_original_pc(walk, &blob, frame), true).can_be_returned_to &&
	       (!proof || blob.kind != VM_BLOB_COMPILED ||
		(blob.frame_bytes && can_resume(walk, caller, proof - 1) &&
		 can_have_called(walk, caller, &blob)));
}

static bool is_higher(const struct vm_walk *walk, struct vm_frame caller)
{
	return caller.sp % WORD == 0 && caller.sp >= walk->frame.sp + walk->is_call;
}

static bool try_caller(struct vm_walk *walk, struct vm_frame caller, unsigned int proof)
{
	walk->caller = caller;
	return is_higher(walk, caller) && can_resume(walk, caller, proof);
}

/* The VM's own C++ calls stubs too. */
static bool try_any_caller(struct vm_walk *walk, struct vm_frame caller)
{
	if (vm_is_in_code_cache(walk->vm, caller.pc))
		return try_caller(walk, caller, WITH_ITS_CALLERS);
	walk->caller = caller;
	return is_higher(walk, caller) && walk->sample->can_return_to(walk->sample, caller.pc);
}

static struct vm_frame caller_in(const struct vm_walk *walk, enum vm_posture posture, uint64_t frame_bytes)
{
	uint64_t taken = posture == VM_FRAME_LINKED   ? LINK_BYTES
			 : posture == VM_FRAME_ABSENT ? VM_CALL_BYTES
						      : frame_bytes;

	if (posture == VM_FRAME_BUILT || posture == VM_FRAME_LINKED)
		return linked_at(walk, walk->frame.sp + taken);
	return (struct vm_frame){ without_signature(vm_arch_unsaved_return(walk->sample->snapshot,
									   walk->registers, taken)),
				  walk->frame.sp + taken, walk->frame.fp };
}

static bool try_guess(struct vm_walk *walk, const struct vm_blob *blob, struct vm_frame caller,
		      unsigned int proof)
{
	return try_caller(walk, caller, proof) && can_have_called(walk, caller, blob);
}

static bool is_in_freed_code(struct vm *vm, uint64_t pc)
{
	struct vm_blob blob;
	struct vm_code code;

	if (vm_blob_find(vm, pc, &blob))
		return blob.kind == VM_BLOB_COMPILED && !vm_tenure_covers_sample(vm, &blob.tenure);
	return vm_is_in_code_cache(vm, pc) && (!vm_code_read(vm, pc, &code) || vm_arch_follows_call(&code));
}

/* For code that has pushed more than its frame, by an amount that is recorded nowhere. */
static bool search_upwards(struct vm_walk *walk, const struct vm_blob *blob, uint64_t from_bytes)
{
	for (uint64_t bytes = from_bytes; bytes <= from_bytes + SEARCH_BYTES; bytes += WORD) {
		struct vm_frame caller = linked_at(walk, walk->frame.sp + bytes);

		if (try_guess(walk, blob, caller, WITH_ITS_CALLERS))
			return true;
		/* A stub's caller may have pushed its arguments, so that its own frame is not where it seems.
		 */
		if (blob->kind == VM_BLOB_STUBS && try_caller(walk, caller, ALONE) &&
		    vm_caller_still_calls(walk, blob))
			return true;
		/* If that is the caller, what lies above it would leave it out. */
		if (is_in_freed_code(walk->vm, caller.pc))
			return false;
	}
	return false;
}

bool vm_leave_compiled(struct vm_walk *walk, const struct vm_blob *blob, const struct vm_site *site)
{
	struct vm_frame built = caller_in(walk, VM_FRAME_BUILT, blob->frame_bytes);

	if (walk->is_call && site->is_safepoint)
		return try_caller(walk, built, ALONE);
	if (walk->is_call)
		return try_guess(walk, blob, built, WITH_ITS_CALLERS) ||
		       search_upwards(walk, blob, blob->frame_bytes);

	bool is_frameless = !blob->frame_bytes || vm_arch_is_frameless(walk->frame.sp);
	struct vm_frame likely =
		caller_in(walk, is_frameless ? VM_FRAME_ABSENT : site->posture, blob->frame_bytes);

	/* The code that handles a poll at a return is out of line, and has no frame either. */
	return try_guess(walk, blob, likely, WITH_ITS_CALLERS) ||
	       try_guess(walk, blob, caller_in(walk, VM_FRAME_ABSENT, 0), WITH_ITS_CALLERS) ||
	       search_upwards(walk, blob, blob->frame_bytes) ||
	       (try_caller(walk, likely, ALONE) && vm_caller_still_calls(walk, blob));
}

bool vm_caller_still_calls(const struct vm_walk *walk, const struct vm_blob *blob)
{
	struct vm_code code;

	return vm_code_read(walk->vm, walk->caller.pc, &code) &&
	       vm_arch_callee(&code, walk->caller.pc) - blob->code < blob->end - blob->code;
}

/* The interpreter and the adapters lift the return address off the stack to rearrange the arguments. */
static bool try_handover(struct vm_walk *walk)
{
	static const uint8_t pc_registers[] = { VM_HANDOVER_PC_REGISTERS };
	static const uint8_t sp_registers[] = { VM_HANDOVER_SP_REGISTERS };
	struct vm_frame absent = caller_in(walk, VM_FRAME_ABSENT, 0);
	uint64_t pcs[1 + ARRAY_SIZE(pc_registers)] = { absent.pc };
	uint64_t sps[2 + ARRAY_SIZE(sp_registers)] = { [ARRAY_SIZE(sp_registers)] = absent.sp,
						       walk->frame.sp };

	for (size_t i = 0; i < ARRAY_SIZE(pc_registers); i++)
		pcs[1 + i] = walk->registers->values[pc_registers[i]];
	for (size_t i = 0; i < ARRAY_SIZE(sp_registers); i++)
		sps[i] = walk->registers->values[sp_registers[i]];
	for (size_t i = 0; i < ARRAY_SIZE(pcs); i++)
		for (size_t j = 0; j < ARRAY_SIZE(sps); j++)
			if (try_caller(walk, (struct vm_frame){ pcs[i], sps[j], absent.fp },
				       WITH_ITS_CALLERS))
				return true;
	return false;
}

/* A stub that leaves the frame pointer alone has that of some frame further up, interpreted or native. */
static bool try_frame_pointer(struct vm_walk *walk, const struct vm_blob *blob)
{
	struct vm_frame caller = linked_at(walk, walk->frame.fp + LINK_BYTES);

	if (walk->frame.fp < walk->frame.sp || vm_walk_interpreted_method(walk, walk->frame))
		return false;
	return blob->kind == VM_BLOB_ROUTINES ? try_any_caller(walk, caller)
					      : try_caller(walk, caller, WITH_ITS_CALLERS);
}

static uint64_t live_caller_sp(const struct vm_walk *walk)
{
	return walk->registers->values[VM_CALLER_SP_REGISTER(walk->vm->layout.version)];
}

/* An adapter keeps its sp in this register while the VM mends the call that led to it. */
static bool try_kept_sp(struct vm_walk *walk)
{
	uint64_t sp = live_caller_sp(walk);

	return try_caller(walk, (struct vm_frame){ vm_walk_slot(walk, sp, 0), sp + WORD, walk->frame.fp },
			  WITH_ITS_CALLERS);
}

bool vm_leave_stub(struct vm_walk *walk, const struct vm_blob *blob, const struct vm_site *site)
{
	struct vm_frame built = caller_in(walk, VM_FRAME_BUILT, blob->frame_bytes);

	if (walk->is_call)
		return (blob->frame_bytes && try_caller(walk, built, ALONE)) || try_kept_sp(walk) ||
		       try_frame_pointer(walk, blob) || search_upwards(walk, blob, LINK_BYTES);
	return (site->posture == VM_FRAME_LINKED &&
		try_any_caller(walk, caller_in(walk, VM_FRAME_LINKED, 0))) ||
	       try_handover(walk) || try_frame_pointer(walk, blob) ||
	       (blob->frame_bytes && try_caller(walk, built, WITH_ITS_CALLERS)) ||
	       try_any_caller(walk, caller_in(walk, VM_FRAME_ABSENT, 0)) || try_kept_sp(walk) ||
	       search_upwards(walk, blob, LINK_BYTES);
}

static bool try_link_with_live_sp(struct vm_walk *walk, uint64_t link)
{
	return !walk->is_call &&
	       try_caller(walk, interpreted_caller(walk, link, live_caller_sp(walk)), WITH_ITS_CALLERS);
}

bool vm_leave_interpreted(struct vm_walk *walk)
{
	uint64_t fp = walk->frame.fp, caller_sp = vm_walk_slot(walk, fp, VM_FRAME_CALLER_SP);

	return fp >= walk->frame.sp && (try_caller(walk, interpreted_caller(walk, fp, caller_sp), ALONE) ||
					try_link_with_live_sp(walk, fp));
}

bool vm_leave_unfinished(struct vm_walk *walk)
{
	uint64_t filled = walk->frame.fp - walk->frame.sp;

	if (filled <= -VM_FRAME_BYTECODE * WORD)
		return filled ? vm_leave_interpreted(walk) : try_link_with_live_sp(walk, walk->frame.fp);
	return try_handover(walk) || try_link_with_live_sp(walk, walk->frame.sp);
}

bool vm_leave_call_stub(struct vm_walk *walk)
{
	walk->caller = linked_at(walk, walk->frame.fp + LINK_BYTES);
	return is_higher(walk, walk->caller);
}

/* The oldest thawed frame's arguments lie between it and the frame that entered the continuation. */
bool vm_leave_continuation(struct vm_walk *walk)
{
	struct vm_frame entry = { walk->vm->continuation_return, walk->frame.sp, walk->frame.fp };

	for (; entry.sp <= walk->frame.sp + SEARCH_BYTES; entry.sp += WORD) {
		if (can_resume(walk, entry, WITH_ITS_CALLERS)) {
			walk->caller = entry;
			return true;
		}
	}
	return false;
}
