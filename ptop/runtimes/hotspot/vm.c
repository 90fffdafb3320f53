#include "ptop/runtimes/hotspot/vm.h"

/* An agent that redefines classes frees methods without moving either counter. */
#define TRUST_NS (5 * NS_PER_SEC)
/* Past any of these, all is forgotten and read afresh. Together they come to about 30 MB. */
#define ITEMS_MAX 65536
#define DETAILS_MAX (512 * KIB)
#define STRING_BYTES_MAX (8 * MIB)

#define TEXT_CHUNK 64 /* divides a page */
#define SEGMENT_SHIFT_MIN 4
#define SEGMENT_SHIFT_MAX 16

/* The counters that jstat shows: a prologue, then entries that each have a name and the place of a value. */
#define PERF_DATA_USED_AT 8
#define PERF_DATA_BYTES_MAX (64 * KIB)
#define PERF_ENTRY_SIZE 20
#define PERF_ENTRY_VALUE_AT 16

void vm_forget(struct vm *vm)
{
	intern_free(&vm->strings);
	intern_free(&vm->method_addresses);
	vec_free(&vm->methods);
	vec_free(&vm->lines);
	vec_free(&vm->blobs);
	intern_free(&vm->site_keys);
	vec_free(&vm->sites);
	vec_free(&vm->scopes);
}

bool vm_read(struct vm *vm, uint64_t address, void *out, size_t size)
{
	int result = vm->is_gone ? -ESRCH : runtime_read(vm->process, address, out, size);

	vm->is_gone = result == -ESRCH;
	return result == 0;
}

int64_t vm_member(struct vm *vm, uint64_t address, enum vm_field field)
{
	uint8_t copy[VM_STRUCT_BYTES_MAX];
	uint64_t at = vm_layout_at(&vm->layout, field);

	return vm_read(vm, address + at, copy + at, vm->layout.fields[field].width)
		       ? vm_layout_get(&vm->layout, copy, field)
		       : 0;
}

bool vm_read_text(struct runtime_process *process, uint64_t address, char *out, size_t size)
{
	for (size_t done = 0, part; done < size; done += part) {
		part = MIN(size - done, TEXT_CHUNK - (address + done) % TEXT_CHUNK);
		if (runtime_read(process, address + done, out + done, part) < 0)
			return false;
		if (memchr(out + done, '\0', part))
			return true;
	}
	return false;
}

static uint64_t word_at(struct vm *vm, uint64_t address)
{
	uint64_t word;

	return address && vm_read(vm, address, &word, sizeof(word)) ? word : 0;
}

static void read_heaps(struct vm *vm)
{
	const struct vm_layout *layout = &vm->layout;
	uint64_t list = word_at(vm, vm_layout_at(layout, VM_CODE_HEAPS));
	uint64_t count = vm_member(vm, list, VM_ARRAY_LENGTH), items = vm_member(vm, list, VM_ARRAY_ITEMS);

	for (size_t i = 0; i < MIN(count, VM_HEAPS_MAX); i++) {
		uint64_t address = word_at(vm, items + i * sizeof(uint64_t));
		uint64_t memory = address + vm_layout_at(layout, VM_HEAP_MEMORY);
		struct vm_heap heap = {
			vm_member(vm, memory, VM_SPACE_START),
			vm_member(vm, memory, VM_SPACE_END),
			vm_member(vm, address + vm_layout_at(layout, VM_HEAP_SEGMENT_MAP), VM_SPACE_START),
			vm_member(vm, address, VM_HEAP_SEGMENT_SHIFT),
		};

		if (heap.segment_shift >= SEGMENT_SHIFT_MIN && heap.segment_shift <= SEGMENT_SHIFT_MAX)
			vm->heaps[vm->heap_count++] = heap;
	}
}

static uint64_t find_count_of_unloaded_classes(struct vm *vm)
{
	static const char name[] = "java.cls.unloadedClasses";
	uint64_t start = word_at(vm, vm_layout_at(&vm->layout, VM_PERF_DATA));
	size_t size = start ? (uint32_t)word_at(vm, start + PERF_DATA_USED_AT) : 0;

	size = MIN(size, PERF_DATA_BYTES_MAX);

	auto_free uint8_t *data = size ? malloc(size) : NULL;
	const uint8_t *found =
		data && vm_read(vm, start, data, size) ? memmem(data, size, name, sizeof(name)) : NULL;

	if (!found)
		return 0;

	uint64_t entry = start + (found - data) - PERF_ENTRY_SIZE;

	return entry + (uint32_t)word_at(vm, entry + PERF_ENTRY_VALUE_AT);
}

static void watch(struct vm *vm, struct vm_epoch *epoch, uint64_t address)
{
	*epoch = (struct vm_epoch){ address, word_at(vm, address) };
}

static void read_epoch(struct vm *vm, struct vm_epoch *epoch)
{
	uint64_t value;

	if (!epoch->address || !vm_read(vm, epoch->address, &value, sizeof(value)) || value == epoch->value)
		return;
	epoch->value = value;
	epoch->changed_ns = clock_ns(CLOCK_MONOTONIC);
}

/* A VM that is starting sets these one by one, and each before it runs any code that needs it. */
static void find_landmarks(struct vm *vm)
{
	const uint64_t *variables = vm->layout.variables;

	if (!vm->call_stub_return) {
		vm->call_stub_return = word_at(vm, vm_layout_at(&vm->layout, VM_CALL_STUB_RETURN));
		vm->heap_count = 0;
		read_heaps(vm);
	}
	vm->return_barrier = vm->return_barrier ?: word_at(vm, variables[VM_RETURN_BARRIER]);
	vm->continuation_return = vm->continuation_return ?: word_at(vm, variables[VM_CONTINUATION_RETURN]);
	if (!vm->code_epoch.address)
		watch(vm, &vm->code_epoch, variables[VM_SWEEPS] ?: variables[VM_MARKING_CYCLES]);
	if (!vm->class_epoch.address)
		watch(vm, &vm->class_epoch, find_count_of_unloaded_classes(vm));
}

void vm_start_sample(struct vm *vm, struct runtime_process *process, uint64_t sample_ns)
{
	vm->process = process;
	vm->sample_ns = sample_ns;
	if (MAX(vm->methods.count, vm->blobs.count) > ITEMS_MAX ||
	    MAX(vm->lines.count, MAX(2 * vm->sites.count, vm->scopes.count)) > DETAILS_MAX ||
	    vm->strings.keys.count > STRING_BYTES_MAX)
		vm_forget(vm);
	/* Samples come in batches, so one look after the first of them serves the rest. */
	if (sample_ns < vm->refreshed_ns)
		return;
	vm->refreshed_ns = clock_ns(CLOCK_MONOTONIC);
	find_landmarks(vm);
	read_epoch(vm, &vm->code_epoch);
	read_epoch(vm, &vm->class_epoch);
}

bool vm_tenure_holds(const struct vm *vm, const struct vm_epoch *epoch, const struct vm_tenure *tenure)
{
	if (!tenure->in_use_ns || tenure->in_use_ns < epoch->changed_ns)
		return false;
	return vm->is_gone || vm->sample_ns <= tenure->in_use_ns + (epoch->address ? TRUST_NS : 0);
}

struct vm_tenure vm_tenure_begin(struct vm *vm, struct vm_epoch *epoch, bool replaces_another)
{
	read_epoch(vm, epoch);
	return (struct vm_tenure){ replaces_another && !epoch->address ? clock_ns(CLOCK_MONOTONIC)
								       : epoch->changed_ns };
}

void vm_tenure_renew(const struct vm *vm, struct vm_tenure *tenure)
{
	if (vm_tenure_covers_sample(vm, tenure))
		tenure->in_use_ns = vm->sample_ns;
}
