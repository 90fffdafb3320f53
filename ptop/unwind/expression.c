#include "ptop/unwind/expression.h"

#include <dwarf.h>

#define DEPTH_MAX 16

struct machine {
	const struct expression_input *input;
	uint64_t stack[DEPTH_MAX];
	size_t depth;
	bool failed;
};

static void push(struct machine *machine, uint64_t value)
{
	if (machine->depth == DEPTH_MAX)
		machine->failed = true;
	else
		machine->stack[machine->depth++] = value;
}

static uint64_t peek(struct machine *machine, size_t below_top)
{
	machine->failed |= below_top >= machine->depth;
	return machine->failed ? 0 : machine->stack[machine->depth - 1 - below_top];
}

static uint64_t pop(struct machine *machine)
{
	uint64_t top = peek(machine, 0);

	machine->depth -= !machine->failed;
	return top;
}

static void push_register(struct machine *machine, uint64_t number, uint64_t offset)
{
	if (number >= ARCH_REGISTER_COUNT)
		machine->failed = true;
	else
		push(machine, machine->input->registers->values[number] + offset);
}

static uint64_t combine(struct machine *machine, uint8_t atom, uint64_t left, uint64_t right)
{
	int order = compare_numbers((int64_t)left, (int64_t)right);

	switch (atom) {
	case DW_OP_plus:
		return left + right;
	case DW_OP_minus:
		return left - right;
	case DW_OP_mul:
		return left * right;
	case DW_OP_and:
		return left & right;
	case DW_OP_or:
		return left | right;
	case DW_OP_xor:
		return left ^ right;
	case DW_OP_shl:
		return right < 64 ? left << right : 0;
	case DW_OP_shr:
		return right < 64 ? left >> right : 0;
	case DW_OP_eq:
		return order == 0;
	case DW_OP_ne:
		return order != 0;
	case DW_OP_lt:
		return order < 0;
	case DW_OP_le:
		return order <= 0;
	case DW_OP_gt:
		return order > 0;
	case DW_OP_ge:
		return order >= 0;
	}
	machine->failed = true;
	return 0;
}

static void execute(struct machine *machine, const Dwarf_Op *operation)
{
	uint64_t value = 0;

	switch (operation->atom) {
	case DW_OP_lit0 ... DW_OP_lit31:
		return push(machine, operation->atom - DW_OP_lit0);
	case DW_OP_const1u ... DW_OP_consts:
		return push(machine, operation->number);
	case DW_OP_breg0 ... DW_OP_breg31:
		return push_register(machine, operation->atom - DW_OP_breg0, operation->number);
	case DW_OP_bregx:
		return push_register(machine, operation->number, operation->number2);
	case DW_OP_regx:
		return push_register(machine, operation->number, 0);
	case DW_OP_call_frame_cfa:
		return push(machine, machine->input->cfa);
	case DW_OP_dup:
		return push(machine, peek(machine, 0));
	case DW_OP_over:
		return push(machine, peek(machine, 1));
	case DW_OP_drop:
		return (void)pop(machine);
	case DW_OP_plus_uconst:
		return push(machine, pop(machine) + operation->number);
	case DW_OP_deref:
		if (!snapshot_read(machine->input->snapshot, pop(machine), &value))
			machine->failed = true;
		return push(machine, value);
	case DW_OP_nop:
	case DW_OP_stack_value:
		return;
	}
	value = pop(machine);
	push(machine, combine(machine, operation->atom, pop(machine), value));
}

bool expression_evaluate(const Dwarf_Op *operations, size_t count, const struct expression_input *input,
			 uint64_t *ret)
{
	struct machine machine = { .input = input };

	for (size_t i = 0; i < count && !machine.failed; i++)
		execute(&machine, &operations[i]);

	uint64_t result = pop(&machine);

	if (!machine.failed)
		*ret = result;
	return !machine.failed;
}
