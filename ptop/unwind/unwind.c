#include "ptop/unwind/unwind.h"

#include "ptop/runtimes/runtime.h"
#include "ptop/unwind/cfi.h"

enum step {
	STEP_LOST,
	STEP_TO_CALLER,
	STEP_TO_INTERRUPTED, /* the pc is that of an instruction yet to run, not a return address */
	STEP_AT_ROOT,
};

struct walk {
	const struct snapshot *snapshot;
	const struct unwind_code *code;
	struct registers registers;
	bool is_call, came_by_frame_pointer;
	/* Go's two stacks: where the walk goes on when it comes to a switch between them. */
	bool on_system_stack, passed_scheduler;
	uint64_t goroutine_sp, goroutine_pc, goroutine_link, system_sp;
};

static enum step to_caller_if(bool stepped)
{
	return stepped ? STEP_TO_CALLER : STEP_LOST;
}

static void undo_return_probe(const struct walk *walk, struct registers *registers)
{
	const struct user_state *user = &walk->snapshot->user;
	uint64_t *values = registers->values;

	for (size_t i = 0; i < PROBED_RETURNS_MAX && values[ARCH_PC] == user->trampoline; i++)
		if (values[ARCH_SP] == user->probed_returns[i].sp)
			values[ARCH_PC] = user->probed_returns[i].pc;
}

/* Code in no file, as a JIT's is, cannot be checked. */
static bool can_return_to(const struct walk *walk, uint64_t pc, bool needs_file)
{
	struct rule rule;

	return walk->code->find(walk->code->context, pc, true, &rule) >= 0 && rule.kind != RULE_NOT_CALLED &&
	       !(needs_file && rule.kind == RULE_UNKNOWN_CODE);
}

/* A guess is kept only if it lands on what can be a return address: a wrong frame is worse than none. */
static bool try_guess(struct walk *walk, bool (*guess)(const struct snapshot *, struct registers *),
		      bool needs_file)
{
	struct registers caller = walk->registers;

	if (!guess(walk->snapshot, &caller))
		return false;
	undo_return_probe(walk, &caller);
	if (caller.values[ARCH_SP] <= walk->registers.values[ARCH_SP] ||
	    !can_return_to(walk, caller.values[ARCH_PC], needs_file))
		return false;
	walk->registers = caller;
	walk->came_by_frame_pointer = guess == arch_step_frame_pointer;
	return true;
}

/* Code that leaves the frame pointer alone would seem to be called by the caller of whoever last set it. */
static bool frame_pointer_is_a_callers(const struct walk *walk)
{
	const uint64_t *values = walk->registers.values;
	struct rule rule;
	uint64_t word;

	if (!snapshot_read(walk->snapshot, values[ARCH_FP], &word))
		return false;
	if (!walk->is_call && !arch_leaf_has_frame(walk->snapshot, &walk->registers))
		return true;
	for (uint64_t at = values[ARCH_SP]; at < values[ARCH_FP] && snapshot_read(walk->snapshot, at, &word);
	     at += sizeof(word))
		if (walk->code->find(walk->code->context, word, true, &rule) >= 0 &&
		    arch_sets_frame_pointer(&rule))
			return true;
	return false;
}

static enum step step_without_rule(struct walk *walk, const struct rule *rule)
{
	const struct user_state *user = &walk->snapshot->user;

	/* As in a PLT that lld made, or musl's memcpy. JIT code does not keep the alignment that this relies
	 * on. */
	if (!walk->is_call && rule->kind == RULE_NONE && try_guess(walk, arch_step_frameless, true))
		return STEP_TO_CALLER;
	if (!(rule->kind == RULE_NONE && frame_pointer_is_a_callers(walk)) &&
	    try_guess(walk, arch_step_frame_pointer, false))
		return STEP_TO_CALLER;
	if (rule->kind == RULE_NONE &&
	    user->stack_top - walk->registers.values[ARCH_SP] <= ARCH_STARTUP_FRAME_BYTES)
		return STEP_AT_ROOT;
	return STEP_LOST;
}

static enum step step_go_frame(struct walk *walk, const struct rule *rule)
{
	return to_caller_if(arch_step_go(walk->snapshot, &walk->registers, rule->offset));
}

static enum step resume_goroutine(struct walk *walk)
{
	walk->on_system_stack = false;
	walk->registers.values[ARCH_SP] = walk->goroutine_sp;
	/* Where there is no link register, these two are one. */
	walk->registers.values[ARCH_RETURN_ADDRESS] = walk->goroutine_link;
	walk->registers.values[ARCH_PC] = walk->goroutine_pc;
	walk->goroutine_sp = walk->goroutine_pc = walk->goroutine_link = 0;
	return STEP_TO_CALLER;
}

/* It has a frame on each stack. The goroutine's leads past the C code, and the other one into it. */
static enum step step_callback(struct walk *walk, const struct rule *rule)
{
	uint64_t *values = walk->registers.values;

	if (!walk->on_system_stack && walk->system_sp) {
		if (step_go_frame(walk, rule) == STEP_LOST)
			return STEP_LOST;
		walk->goroutine_sp = values[ARCH_SP];
		walk->goroutine_pc = values[ARCH_PC];
		walk->on_system_stack = true;
		values[ARCH_SP] = walk->system_sp;
	}
	if (values[ARCH_SP] == walk->system_sp &&
	    !snapshot_read(walk->snapshot, walk->system_sp + ARCH_GO_CALLBACK_SP_AT, &walk->system_sp))
		return STEP_LOST;
	return step_go_frame(walk, rule);
}

/* The functions that switch are also called on the system stack, and then stay where they are. */
static bool has_switched(const struct walk *walk, uint64_t frame_bytes_max)
{
	return walk->on_system_stack && walk->system_sp - walk->registers.values[ARCH_SP] <= frame_bytes_max;
}

/* The goroutine's state is saved, but the thread is still on its stack. */
static bool is_leaving_goroutine(const struct walk *walk)
{
	return walk->goroutine_sp == walk->registers.values[ARCH_SP];
}

static enum step step_go(struct walk *walk, const struct rule *rule)
{
	switch (rule->go_role) {
	case GO_SCHEDULES:
		walk->passed_scheduler = true;
		break;
	case GO_LEAVES:
		if (walk->on_system_stack)
			return STEP_AT_ROOT;
		if (is_leaving_goroutine(walk))
			return resume_goroutine(walk);
		break;
	case GO_GROWS_STACK:
		if (walk->on_system_stack)
			return walk->passed_scheduler || !walk->goroutine_sp ? STEP_AT_ROOT
									     : resume_goroutine(walk);
		if (is_leaving_goroutine(walk))
			return resume_goroutine(walk);
		return to_caller_if(arch_step_go_growth(walk->snapshot, &walk->registers, rule->offset));
	case GO_SWITCHES:
		if (has_switched(walk, 0))
			return resume_goroutine(walk);
		break;
	case GO_CALLS_C:
		if (has_switched(walk, ARCH_GO_C_CALL_BYTES_MAX))
			return resume_goroutine(walk);
		if (walk->on_system_stack || walk->snapshot->user.in_go_signal_handler)
			return to_caller_if(
				walk->is_call &&
				arch_step_go_c_call(walk->snapshot, &walk->registers, rule->offset));
		break;
	case GO_CALLED_BACK:
		return step_callback(walk, rule);
	case GO_CLONES:
		return arch_step_go_clone(walk->snapshot, &walk->registers, rule->offset) &&
				       can_return_to(walk, walk->registers.values[ARCH_PC], true)
			       ? STEP_TO_CALLER
			       : STEP_AT_ROOT;
	case GO_REALIGNS:
		if (walk->is_call || arch_go_has_realigned(&walk->registers, rule->offset))
			return to_caller_if(
				arch_step_go_realigned(walk->snapshot, &walk->registers, rule->offset));
		break;
	case GO_INTERRUPTS:
		return arch_step_go_injected(walk->snapshot, &walk->registers, rule->offset)
			       ? STEP_TO_INTERRUPTED
			       : STEP_LOST;
	}
	return step_go_frame(walk, rule);
}

static enum step step_cfi(struct walk *walk, const struct rule *rule)
{
	struct registers caller = walk->registers;

	if (!cfi_step(rule, walk->snapshot, &caller))
		return STEP_LOST;
	undo_return_probe(walk, &caller);
	if (!rule->is_signal_frame && !walk->is_call && !can_return_to(walk, caller.values[ARCH_PC], false))
		return to_caller_if(try_guess(walk, arch_step_unannounced, true));
	/* Every call takes some stack, so a rule that goes nowhere is a wrong one. */
	if (walk->is_call && caller.values[ARCH_SP] == walk->registers.values[ARCH_SP])
		return STEP_LOST;
	walk->registers = caller;
	return rule->is_signal_frame ? STEP_TO_INTERRUPTED : STEP_TO_CALLER;
}

static enum step step(struct walk *walk, const struct rule *rule)
{
	const struct user_state *user = &walk->snapshot->user;

	if ((rule->is_signal_frame && user->in_go_signal_handler) || (!walk->is_call && user->newborn))
		return STEP_AT_ROOT;
	switch (rule->kind) {
	case RULE_ROOT:
	case RULE_COROUTINE_ROOT:
		return STEP_AT_ROOT;
	case RULE_OFFSETS:
	case RULE_EXPRESSION:
		return step_cfi(walk, rule);
	case RULE_SIGNAL_RETURN:
		return arch_step_signal_return(walk->snapshot, &walk->registers) ? STEP_TO_INTERRUPTED
										 : STEP_LOST;
	case RULE_GO:
		return step_go(walk, rule);
	}
	return step_without_rule(walk, rule);
}

/* Adds the frames at this place, and returns the step from it or a negative errno. */
static int pass(struct walk *walk, uint32_t site, const struct rule *rule, struct unwound *stack)
{
	static const enum step steps[] = { [RUNTIME_STEPPED] = STEP_TO_CALLER,
					   [RUNTIME_INTERRUPTED] = STEP_TO_INTERRUPTED,
					   [RUNTIME_LOST] = STEP_LOST,
					   [RUNTIME_AT_ROOT] = STEP_AT_ROOT };
	const struct unwind_code *code = walk->code;
	size_t first = stack->depth;
	struct runtime_place place = {};
	int taken = RUNTIME_NOT_MINE;

	if (walk->came_by_frame_pointer)
		arch_settle_stack_pointer(rule, &walk->registers);
	walk->came_by_frame_pointer = false;
	if (code->offer) {
		place = (struct runtime_place){ walk->registers, walk->is_call,
						rule->kind == RULE_UNKNOWN_CODE };
		taken = code->offer(code->offer_context, site, &place);
	}
	if (taken == RUNTIME_NOT_MINE ? rule->go_role != GO_PLACEHOLDER
				      : place.keeps_native_frame && stack->depth < UNWIND_DEPTH_MAX)
		stack->sites[stack->depth++] = site;
	for (size_t i = first; i < stack->depth; i++) {
		stack->frames[i].pc = walk->registers.values[ARCH_PC] - walk->is_call;
		stack->frames[i].sp = walk->registers.values[ARCH_SP];
	}
	if (taken == RUNTIME_NOT_MINE || taken == RUNTIME_NAMED)
		return step(walk, rule);
	if (taken < 0)
		return taken;
	walk->registers = place.registers;
	walk->came_by_frame_pointer = place.came_by_frame_pointer;
	return steps[taken];
}

int unwind(const struct snapshot *snapshot, const struct unwind_code *code, struct unwound *ret)
{
	const struct user_state *user = &snapshot->user;
	struct walk walk = { snapshot,
			     code,
			     .on_system_stack = user->on_system_stack,
			     .goroutine_sp = user->goroutine_sp,
			     .goroutine_pc = user->goroutine_pc,
			     .goroutine_link = user->goroutine_link,
			     .system_sp = user->system_sp };
	int last = STEP_TO_INTERRUPTED;

	memcpy(walk.registers.values, user->registers, sizeof(walk.registers.values));
	undo_return_probe(&walk, &walk.registers);
	ret->depth = 0;
	for (size_t steps = 0;
	     MAX(steps, ret->depth) < UNWIND_DEPTH_MAX && last != STEP_LOST && last != STEP_AT_ROOT;
	     steps++) {
		uint64_t pc = walk.registers.values[ARCH_PC];
		struct rule rule, unused;

		walk.is_call = last == STEP_TO_CALLER;

		int site = code->find(code->context, pc, walk.is_call, &rule);

		/* These are returned to at their first byte, so the byte before has another name. */
		if (site >= 0 && (rule.is_signal_frame || rule.kind == RULE_COROUTINE_ROOT))
			site = code->find(code->context, pc, false, &unused);
		if (site == -EFAULT || (site >= 0 && rule.kind == RULE_NOT_CALLED))
			break;
		last = site < 0 ? site : pass(&walk, site, &rule, ret);
		if (last < 0)
			return last;
	}
	ret->is_complete = last == STEP_AT_ROOT;
	return 0;
}
