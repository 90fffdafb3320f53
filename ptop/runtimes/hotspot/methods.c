#include "ptop/runtimes/hotspot/methods.h"

#include <ctype.h>

#include "ptop/runtimes/hotspot/numbers.h"

#define SYMBOL_SIZE 512
#define HAS_LINES 1
#define LINE_TABLE_BYTES_MAX (16 * KIB)
#define LONG_LINE_ENTRY 0xff

/* A longer one is cut. No name has a control character, so one shows that this is not a symbol. */
static bool read_symbol(struct vm *vm, uint64_t address, char out[SYMBOL_SIZE])
{
	size_t length = vm_member(vm, address, VM_SYMBOL_LENGTH);

	length = MIN(length, SYMBOL_SIZE - 1);
	if (!length || !vm_read(vm, address + vm_layout_at(&vm->layout, VM_SYMBOL_TEXT), out, length))
		return false;
	out[length] = '\0';
	for (size_t i = 0; i < length; i++)
		if ((uint8_t)out[i] < ' ')
			return false;
	return true;
}

static bool read_constant(struct vm *vm, uint64_t pool, const uint8_t *pool_copy, int64_t index,
			  char out[SYMBOL_SIZE])
{
	uint64_t slot = pool + vm_layout_at(&vm->layout, VM_SIZEOF_POOL) + index * sizeof(uint64_t), symbol;

	return index > 0 && index < vm_layout_get(&vm->layout, pool_copy, VM_POOL_LENGTH) &&
	       vm_read(vm, slot, &symbol, sizeof(symbol)) && read_symbol(vm, symbol, out);
}

/* A hidden class has its address in its name, and in 17 a lambda's also has its number in order of use. */
static void drop_run_specific_suffix(char *class_name)
{
	char *address = strstr(class_name, "+0x"), *lambda = strstr(class_name, "$$Lambda$");

	if (!address)
		return;
	*address = '\0';
	if (lambda && isdigit((unsigned char)lambda[strlen("$$Lambda$")]))
		lambda[strlen("$$Lambda")] = '\0';
}

static bool read_names(struct vm *vm, const uint8_t *const_copy, struct vm_method *method)
{
	const struct vm_layout *layout = &vm->layout;
	uint64_t pool = vm_layout_get(layout, const_copy, VM_CONST_POOL);
	uint8_t copy[VM_STRUCT_BYTES_MAX] = {};
	char name[2 * SYMBOL_SIZE], file[SYMBOL_SIZE];

	if (!vm_read(vm, pool, copy, vm_layout_at(layout, VM_SIZEOF_POOL)) ||
	    !read_symbol(vm, vm_member(vm, vm_layout_get(layout, copy, VM_POOL_CLASS), VM_CLASS_NAME), name))
		return false;
	drop_run_specific_suffix(name);

	char *own_name = stpcpy(name + strlen(name), ".");

	if (!read_constant(vm, pool, copy, vm_layout_get(layout, const_copy, VM_CONST_NAME), own_name))
		return false;
	if (!read_constant(vm, pool, copy, vm_layout_get(layout, copy, VM_POOL_FILE), file))
		file[0] = '\0';

	int name_id = intern_add(&vm->strings, name, strlen(name));
	int file_id = intern_add(&vm->strings, file, strlen(file));

	method->name = name_id;
	method->file = file_id;
	return name_id >= 0 && file_id >= 0;
}

/* The table follows the bytecodes, as differences that mostly fit one byte. A damaged one gives no lines. */
static void read_lines(struct vm *vm, struct vm_method *method, uint64_t end)
{
	uint64_t start = method->bytecodes + method->bytecode_count;
	uint8_t table[LINE_TABLE_BYTES_MAX];
	struct reader in = reader_over(table, MIN(end - start, sizeof(table)));
	uint32_t index = 0, line = 0;

	method->first_line = vm->lines.count;
	if (!vm_read(vm, start, table, reader_left(&in)))
		return;
	for (uint8_t entry; (entry = reader_u8(&in));) {
		index += entry == LONG_LINE_ENTRY ? vm_read_difference(&in, vm->layout.version) : entry >> 3;
		line += entry == LONG_LINE_ENTRY ? vm_read_difference(&in, vm->layout.version) : entry & 7;
		if (index > method->bytecode_count || line > UINT16_MAX ||
		    vec_push(&vm->lines, (struct vm_line){ index, line }) < 0)
			reader_fail(&in);
	}
	if (in.failed)
		vm->lines.count = method->first_line;
	method->line_count = vm->lines.count - method->first_line;
}

/* `known` is what was at that address when it was last read, if anything. */
static bool read_method(struct vm *vm, uint64_t address, const struct vm_method *known, struct vm_method *ret)
{
	const struct vm_layout *layout = &vm->layout;
	uint64_t body = vm_member(vm, address, VM_METHOD_CONST);
	uint64_t header_size = vm_layout_at(layout, VM_SIZEOF_CONST_METHOD);
	uint8_t copy[VM_STRUCT_BYTES_MAX] = {};
	struct vm_method method = { body + header_size };

	if (!vm_read(vm, body, copy, header_size) || !read_names(vm, copy, &method))
		return false;
	method.bytecode_count = vm_layout_get(layout, copy, VM_CONST_CODE_SIZE);
	if (known && known->name == method.name && known->bytecodes == method.bytecodes &&
	    known->bytecode_count == method.bytecode_count) {
		*ret = *known;
		return true;
	}
	if (vm_layout_get(layout, copy, VM_CONST_FLAGS) & HAS_LINES)
		read_lines(vm, &method, body + vm_layout_get(layout, copy, VM_CONST_SIZE) * sizeof(uint64_t));
	method.tenure = vm_tenure_begin(vm, &vm->class_epoch, known);
	*ret = method;
	return true;
}

const struct vm_method *vm_method_find(struct vm *vm, uint64_t address)
{
	int id = intern_find(&vm->method_addresses, &address, sizeof(address));
	struct vm_method *known = id < 0 ? NULL : &vm->methods.items[id], method;

	if (known && vm_tenure_holds(vm, &vm->class_epoch, &known->tenure))
		return known;
	if (address % sizeof(uint64_t) || !read_method(vm, address, known, &method))
		return known && vm_tenure_holds(vm, &vm->class_epoch, &known->tenure) ? known : NULL;
	vm_tenure_renew(vm, &method.tenure);
	if (!known) {
		if (vec_reserve(&vm->methods, 1) < 0 ||
		    intern_add(&vm->method_addresses, &address, sizeof(address)) < 0)
			return NULL;
		known = &vm->methods.items[vm->methods.count++];
	}
	*known = method;
	return known;
}

struct vm_scope vm_method_scope(const struct vm *vm, const struct vm_method *method, uint64_t bytecode_index)
{
	struct vm_scope scope = { method->name, method->file };
	uint32_t nearest = 0;

	/* A compiler may list the lines in any order. */
	for (size_t i = 0; i < method->line_count; i++) {
		struct vm_line entry = vm->lines.items[method->first_line + i];

		if (!scope.start_line || entry.line < scope.start_line)
			scope.start_line = entry.line;
		if (bytecode_index < method->bytecode_count && entry.bytecode_index <= bytecode_index &&
		    entry.bytecode_index >= nearest) {
			nearest = entry.bytecode_index;
			scope.line = entry.line;
		}
	}
	return scope;
}
