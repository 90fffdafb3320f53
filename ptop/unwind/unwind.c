#include "ptop/unwind/unwind.h"

#include "ptop/unwind/cfi.h"

/* The loader's and musl's start-up code has no rules, but only it can be this near the top of the stack. */
#define STARTUP_FRAME_BYTES 128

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
	bool is_call;
	bool on_system_stack, passed_scheduler;
};

static enum step to_caller_if(bool stepped)
{
	return stepped ? STEP_TO_CALLER : STEP_LOST;
}

/* A guess is kept only if it lands on what can be a return address: a wrong frame is worse than none. */
static bool try_guess(struct walk *walk, bool (*guess)(const struct snapshot *, struct registers *),
		      bool needs_call)
{
	struct registers caller = walk->registers;
	const struct unwind_code *code = walk->code;
	struct rule rule;

	if (!guess(walk->snapshot, &caller) || caller.values[ARCH_SP] <= walk->registers.values[ARCH_SP] ||
	    code->find(code->context, caller.values[ARCH_PC], true, &rule) < 0)
		return false;
	if (!rule.is_signal_frame && (needs_call || rule.kind != RULE_UNKNOWN_CODE) &&
	    !code->follows_call(code->context, caller.values[ARCH_PC]))
		return false;
	walk->registers = caller;
	return true;
}

static enum step step_without_rule(struct walk *walk, const struct rule *rule)
{
	const struct user_state *user = &walk->snapshot->user;

	if (!walk->is_call && user->newborn)
		return STEP_AT_ROOT;
	/* As in a PLT that lld made, or musl's memcpy. JIT code does not keep the alignment that this relies
	 * on. */
	if (!walk->is_call && rule->kind == RULE_NONE && try_guess(walk, arch_step_frameless, true))
		return STEP_TO_CALLER;
	if (try_guess(walk, arch_step_frame_pointer, false))
		return STEP_TO_CALLER;
	if (rule->kind == RULE_NONE &&
	    user->stack_top - walk->registers.values[ARCH_SP] <= STARTUP_FRAME_BYTES)
		return STEP_AT_ROOT;
	return STEP_LOST;
}

static enum step resume_goroutine(struct walk *walk, const struct rule *rule)
{
	const struct user_state *user = &walk->snapshot->user;

	if (rule->go_role == GO_GROWS_STACK && (walk->passed_scheduler || !user->goroutine_sp))
		return STEP_AT_ROOT;
	walk->on_system_stack = false;
	walk->registers.values[ARCH_SP] = user->goroutine_sp;
	walk->registers.values[ARCH_PC] = user->goroutine_pc;
	return STEP_TO_CALLER;
}

static enum step step_go(struct walk *walk, const struct rule *rule)
{
	walk->passed_scheduler |= rule->go_role == GO_SCHEDULES;
	if (!walk->is_call && walk->snapshot->user.newborn)
		return STEP_AT_ROOT;
	if (walk->on_system_stack && (rule->go_role == GO_SWITCHES || rule->go_role == GO_GROWS_STACK))
		return resume_goroutine(walk, rule);
	if (rule->go_role == GO_REALIGNS && (walk->is_call || walk->on_system_stack))
		return to_caller_if(arch_step_frame_pointer(walk->snapshot, &walk->registers));
	if (!arch_step_go(walk->snapshot, &walk->registers, rule->offset))
		return STEP_LOST;
	return rule->go_role == GO_INTERRUPTS ? STEP_TO_INTERRUPTED : STEP_TO_CALLER;
}

static enum step step_cfi(struct walk *walk, const struct rule *rule)
{
	uint64_t callee_sp = walk->registers.values[ARCH_SP];

	if (!cfi_step(rule, walk->snapshot, &walk->registers))
		return STEP_LOST;
	if (rule->is_signal_frame)
		return STEP_TO_INTERRUPTED;
	/* Every call takes some stack, so a rule that goes nowhere is a wrong one. */
	return to_caller_if(!walk->is_call || walk->registers.values[ARCH_SP] != callee_sp);
}

static enum step step(struct walk *walk, const struct rule *rule)
{
	switch (rule->kind) {
	case RULE_ROOT:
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

int unwind(const struct snapshot *snapshot, const struct unwind_code *code, struct unwound *ret)
{
	struct walk walk = { snapshot, code, .on_system_stack = snapshot->user.on_system_stack };
	enum step last = STEP_TO_INTERRUPTED;

	memcpy(walk.registers.values, snapshot->user.registers, sizeof(walk.registers.values));
	ret->depth = 0;
	for (size_t steps = 0; steps < UNWIND_DEPTH_MAX && last != STEP_LOST && last != STEP_AT_ROOT;
	     steps++) {
		uint64_t pc = walk.registers.values[ARCH_PC];
		struct rule rule, unused;

		walk.is_call = last == STEP_TO_CALLER;

		int site = code->find(code->context, pc, walk.is_call, &rule);

		/* A handler returns to the first byte of this code, so the byte before it has another name.
		 */
		if (site >= 0 && rule.is_signal_frame)
			site = code->find(code->context, pc, false, &unused);
		if (site == -EFAULT)
			break;
		if (site < 0)
			return site;
		if (rule.go_role != GO_PLACEHOLDER)
			ret->sites[ret->depth++] = site;
		last = step(&walk, &rule);
	}
	ret->is_complete = last == STEP_AT_ROOT;
	return 0;
}
