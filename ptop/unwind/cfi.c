#include "ptop/unwind/cfi.h"

#include <dwarf.h>

#include "ptop/unwind/expression.h"

static const uint8_t preserved[ARCH_PRESERVED_COUNT] = ARCH_PRESERVED_REGISTERS;

/* libdw gives every kind of register rule as an expression, built in `room` when the file has none. */
struct register_rule {
	Dwarf_Op room[3], *operations;
	size_t count;
};

static bool read_register_rule(Dwarf_Frame *frame, int number, struct register_rule *rule)
{
	return dwarf_frame_register(frame, number, rule->room, &rule->operations, &rule->count) == 0;
}

static bool as_offset(const struct register_rule *rule, int16_t *ret)
{
	int64_t offset = rule->count == 2 ? (int64_t)rule->operations[1].number : 0;

	*ret = offset;
	return rule->count == 0 ||
	       (rule->count == 2 && rule->operations[0].atom == DW_OP_call_frame_cfa &&
		rule->operations[1].atom == DW_OP_plus_uconst && offset != 0 && offset == *ret);
}

static bool reduce_to_offsets(Dwarf_Frame *frame, struct rule *rule)
{
	struct register_rule saved;
	Dwarf_Op *cfa;
	size_t count;

	if (dwarf_frame_cfa(frame, &cfa, &count) < 0 || count != 1 || cfa->atom != DW_OP_bregx ||
	    cfa->number >= ARCH_REGISTER_COUNT || (int64_t)cfa->number2 != (int32_t)cfa->number2)
		return false;
	rule->cfa_register = cfa->number;
	rule->offset = cfa->number2;
	for (size_t i = 0; i < ARCH_PRESERVED_COUNT; i++)
		if (!read_register_rule(frame, preserved[i], &saved) ||
		    !as_offset(&saved, &rule->saved_at[i]))
			return false;
	/* Code that switches stacks, such as longjmp, says where sp went. */
	return read_register_rule(frame, ARCH_SP, &saved) &&
	       (saved.count == 0 || (saved.count == 2 && saved.operations[0].atom == DW_OP_call_frame_cfa &&
				     saved.operations[1].atom == DW_OP_stack_value));
}

struct rule cfi_rule(Dwarf_CFI *cfi, uint64_t address)
{
	auto_free Dwarf_Frame *frame = NULL;
	struct rule rule = { .kind = RULE_OFFSETS };
	struct register_rule return_address;

	int column = cfi && dwarf_cfi_addrframe(cfi, address, &frame) == 0
			     ? dwarf_frame_info(frame, NULL, NULL, &rule.is_signal_frame)
			     : -1;

	if (column < 0 || column >= ARCH_REGISTER_COUNT ||
	    !read_register_rule(frame, column, &return_address))
		return (struct rule){ .kind = RULE_NONE };
	/* An undefined return address marks the outermost frame. An "unchanged" pc would loop. */
	if (return_address.count == 0 && return_address.operations && column == ARCH_RETURN_ADDRESS)
		return (struct rule){ .kind = RULE_ROOT };
	if (return_address.count == 0 && column == ARCH_PC)
		return (struct rule){ .kind = RULE_NONE };
	if (rule.is_signal_frame || column != ARCH_RETURN_ADDRESS || !reduce_to_offsets(frame, &rule)) {
		rule.kind = RULE_EXPRESSION;
		rule.frame = take_pointer(frame);
	}
	return rule;
}

static bool step_by_offsets(const struct rule *rule, const struct snapshot *snapshot,
			    struct registers *registers)
{
	uint64_t cfa = registers->values[rule->cfa_register] + rule->offset;
	bool found = false;

	/* Only the last, the return address, is sure to be needed. */
	for (size_t i = 0; i < ARCH_PRESERVED_COUNT; i++)
		found = !rule->saved_at[i] ||
			snapshot_read(snapshot, cfa + rule->saved_at[i], &registers->values[preserved[i]]);
	registers->values[ARCH_SP] = cfa;
	return found;
}

static bool restore(Dwarf_Frame *frame, int number, const struct expression_input *input, uint64_t *ret)
{
	struct register_rule rule;
	uint64_t result;

	if (!read_register_rule(frame, number, &rule))
		return false;
	if (rule.count == 0)
		return true;
	if (!expression_evaluate(rule.operations, rule.count, input, &result))
		return false;

	uint8_t last = rule.operations[rule.count - 1].atom;

	if (last != DW_OP_stack_value && last != DW_OP_regx)
		return snapshot_read(input->snapshot, result, ret);
	*ret = result;
	return true;
}

static bool step_by_expressions(Dwarf_Frame *frame, const struct snapshot *snapshot,
				struct registers *registers)
{
	const struct registers callee = *registers;
	struct expression_input input = { snapshot, &callee };
	int column = dwarf_frame_info(frame, NULL, NULL, NULL);
	Dwarf_Op *cfa;
	size_t count;

	if (dwarf_frame_cfa(frame, &cfa, &count) < 0 || !expression_evaluate(cfa, count, &input, &input.cfa))
		return false;
	registers->values[ARCH_SP] = input.cfa;
	for (int number = 0; number < ARCH_REGISTER_COUNT; number++)
		if (!restore(frame, number, &input, &registers->values[number]) && number == column)
			return false;
	registers->values[ARCH_RETURN_ADDRESS] = registers->values[column];
	return true;
}

bool cfi_step(const struct rule *rule, const struct snapshot *snapshot, struct registers *registers)
{
	bool stepped = rule->kind == RULE_OFFSETS ? step_by_offsets(rule, snapshot, registers)
						  : step_by_expressions(rule->frame, snapshot, registers);

	arch_return(registers);
	return stepped;
}
