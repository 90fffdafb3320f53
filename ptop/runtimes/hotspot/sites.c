#include "ptop/runtimes/hotspot/sites.h"

#include "ptop/runtimes/hotspot/numbers.h"

#define INLINE_DEPTH_MAX 128
#define LOOP_TAIL_BYTES_MAX 12
#define STUBS_MAX 4096
#define STUB_NAME_SIZE 64

struct site_key {
	uint32_t serial, offset, is_call;
};

struct pc_desc {
	int64_t offset, scope;
};

/* StubCodeDesc, which is not in the exported tables. */
struct stub_entry {
	uint64_t next, group, name, start, end;
};

/* The first of the blob's sorted records that is at or after the offset. */
static bool find_pc_desc(struct vm *vm, const struct vm_blob *blob, int64_t offset, struct pc_desc *ret)
{
	const struct vm_layout *layout = &vm->layout;
	uint64_t size = vm_layout_at(layout, VM_SIZEOF_PC_DESC);
	uint64_t low = 0, high = (uint32_t)(blob->pc_descs_end - blob->pc_descs) / size;
	uint8_t copy[VM_STRUCT_BYTES_MAX] = {};
	struct pc_desc found = {};

	while (low < high) {
		uint64_t middle = (low + high) / 2;

		if (!vm_read(vm, blob->pc_descs + middle * size, copy, size))
			return false;
		if (vm_layout_get(layout, copy, VM_PC_DESC_OFFSET) < offset) {
			low = middle + 1;
			continue;
		}
		found = (struct pc_desc){ vm_layout_get(layout, copy, VM_PC_DESC_OFFSET),
					  vm_layout_get(layout, copy, VM_PC_DESC_SCOPE) };
		high = middle;
	}
	*ret = found;
	return true;
}

/* Each record starts with its caller's place, the number of its method, and its bytecode's index plus one. */
static bool read_scopes(struct vm *vm, const struct vm_blob *blob, uint32_t at)
{
	for (size_t depth = 0; depth < INLINE_DEPTH_MAX; depth++) {
		uint8_t record[3 * VM_NUMBER_BYTES_MAX];
		struct reader in = reader_over(record, sizeof(record));
		uint64_t address;

		if (!vm_read(vm, blob->scopes + at, record, sizeof(record)))
			return false;
		at = vm_read_number(&in, vm->layout.version);

		uint64_t number = vm_read_number(&in, vm->layout.version);
		uint32_t index_plus_one = vm_read_number(&in, vm->layout.version);
		const struct vm_method *method = vm_read(vm, blob->metadata + (number - 1) * sizeof(address),
							 &address, sizeof(address))
							 ? vm_method_find(vm, address)
							 : NULL;

		if (!method ||
		    vec_push(&vm->scopes, vm_method_scope(vm, method, MAX(index_plus_one, 1) - 1)) < 0)
			return false;
		if (!at)
			return address == blob->method && vm_blob_is_alive(vm, blob);
	}
	return false;
}

/*
 * A record describes the code up to it. Unless the VM is told otherwise it records only calls and safepoints,
 * so the next one is the best that can be said of an instruction between them. But a loop polls for a
 * safepoint just before it jumps back, and the record after that is of whatever follows the loop.
 */
static bool find_pc_desc_for_leaf(struct vm *vm, const struct vm_blob *blob, int64_t offset,
				  const struct vm_code *code, struct pc_desc *ret)
{
	for (int back = 0; back <= LOOP_TAIL_BYTES_MAX; back++)
		if (vm_arch_polls(code, -back) && find_pc_desc(vm, blob, offset - back, ret) &&
		    ret->offset == offset - back)
			return true;
	return find_pc_desc(vm, blob, offset + 1, ret);
}

static void describe_compiled(struct vm *vm, const struct vm_blob *blob, uint64_t pc, bool is_call,
			      const struct vm_code *code, struct vm_site *site)
{
	int64_t offset = pc - blob->code;
	struct pc_desc desc;

	if (offset < blob->prologue_bytes)
		return;
	site->is_unreadable = !(is_call ? find_pc_desc(vm, blob, offset, &desc)
					: find_pc_desc_for_leaf(vm, blob, offset, code, &desc));
	if (site->is_unreadable)
		return;
	site->is_safepoint = desc.offset == offset;
	site->can_be_returned_to |= site->is_safepoint;
	site->is_unreadable = desc.scope > 0 && !read_scopes(vm, blob, desc.scope);
	if (site->is_unreadable)
		vm->scopes.count = site->first_scope;
}

/* Most of the VM's routines share a few blobs, and a list tells them apart. */
static void describe_stub(struct vm *vm, const struct vm_blob *blob, uint64_t pc)
{
	struct stub_entry stub = { runtime_word(vm->process, vm->layout.variables[VM_STUB_LIST]) };
	char name[STUB_NAME_SIZE];

	for (size_t i = 0; i < STUBS_MAX && stub.next && vm_read(vm, stub.next, &stub, sizeof(stub)); i++) {
		if (stub.start < blob->code || stub.end > blob->end || pc < stub.start || pc >= stub.end ||
		    !vm_read_text(vm->process, stub.name, name, sizeof(name)))
			continue;

		int id = intern_add(&vm->strings, name, strlen(name));

		if (id >= 0 && name[0])
			(void)vec_push(&vm->scopes, (struct vm_scope){ id, blob->scope.file });
		return;
	}
}

static struct vm_site read_site(struct vm *vm, const struct vm_blob *blob, uint64_t pc, bool is_call)
{
	struct vm_site site = { .first_scope = vm->scopes.count };
	struct vm_code code;

	if (!vm_code_read(vm, pc, &code))
		return (struct vm_site){ .can_be_returned_to = vm->is_gone,
					 .is_unreadable = blob->pc_descs_end > blob->pc_descs };
	site.can_be_returned_to = vm_arch_follows_call(&code);
	site.callee = vm_arch_callee(&code, pc);
	if (!is_call)
		site.posture = vm_arch_posture(&code, pc - blob->code < blob->prologue_bytes);
	if (blob->kind == VM_BLOB_COMPILED)
		describe_compiled(vm, blob, pc, is_call, &code, &site);
	else if (!is_call && blob->kind == VM_BLOB_ROUTINES)
		describe_stub(vm, blob, pc);
	site.scope_count = vm->scopes.count - site.first_scope;
	return site;
}

struct vm_site vm_site_find(struct vm *vm, const struct vm_blob *blob, uint64_t pc, bool is_call)
{
	struct site_key key = { blob->serial, pc - blob->code, is_call };
	int id = intern_find(&vm->site_keys, &key, sizeof(key));

	if (id >= 0)
		return vm->sites.items[id];

	struct vm_site site = read_site(vm, blob, pc, is_call);

	if (vec_reserve(&vm->sites, 1) == 0 && intern_add(&vm->site_keys, &key, sizeof(key)) >= 0)
		vm->sites.items[vm->sites.count++] = site;
	return site;
}
