#include "ptop/runtimes/hotspot/code_cache.h"

#define FREE_SEGMENT 0xff
#define MAP_CHUNK 1024
/* A segment points at most 254 back, and far less in space that has been split and merged many times. */
#define MAP_CHUNKS_MAX 256
#define FRAME_WORDS_MAX (128 * 1024)
#define BLOB_NAME_SIZE 128

/* A heap block's header, and then its blob's. */
struct headers {
	uint8_t bytes[2 * VM_STRUCT_BYTES_MAX];
	const uint8_t *blob;
};

static const struct vm_heap *heap_of(const struct vm *vm, uint64_t address)
{
	for (const struct vm_heap *heap = vm->heaps; heap < vm->heaps + vm->heap_count; heap++)
		if (address >= heap->start && address < heap->end)
			return heap;
	return NULL;
}

bool vm_is_in_code_cache(const struct vm *vm, uint64_t address)
{
	return heap_of(vm, address);
}

/* The map has a byte for each segment, which says how far to go back towards the block's first. Or 0. */
static uint64_t start_of_blob(struct vm *vm, const struct vm_heap *heap, uint64_t address)
{
	uint64_t segment = (address - heap->start) >> heap->segment_shift;
	uint8_t map[MAP_CHUNK];

	for (size_t chunks = 0; chunks < MAP_CHUNKS_MAX; chunks++) {
		uint64_t first = segment - MIN(segment, sizeof(map) - 1);

		if (!vm_read(vm, heap->segment_map + first, map, segment - first + 1))
			return 0;
		for (; segment >= first; segment -= map[segment - first]) {
			if (map[segment - first] == FREE_SEGMENT || map[segment - first] > segment)
				return 0;
			if (!map[segment - first])
				return heap->start + (segment << heap->segment_shift) +
				       vm_layout_at(&vm->layout, VM_SIZEOF_BLOCK);
		}
	}
	return 0;
}

/* An nmethod's header is the largest, and any other blob has code where the rest of it would be. */
static bool read_headers(struct vm *vm, uint64_t start, struct headers *ret)
{
	size_t block_size = vm_layout_at(&vm->layout, VM_SIZEOF_BLOCK);

	*ret = (struct headers){ .blob = ret->bytes + block_size };
	return vm_read(vm, start - block_size, ret->bytes,
		       block_size + vm_layout_at(&vm->layout, VM_SIZEOF_NMETHOD)) &&
	       vm_layout_get(&vm->layout, ret->bytes, VM_BLOCK_IS_USED);
}

static bool is_same_nmethod(const struct vm *vm, const struct headers *headers, const struct vm_blob *blob)
{
	return vm_layout_get(&vm->layout, headers->blob, VM_NMETHOD_COMPILE_ID) == blob->compile_id &&
	       (uint64_t)vm_layout_get(&vm->layout, headers->blob, VM_NMETHOD_METHOD) == blob->method;
}

bool vm_blob_is_alive(struct vm *vm, const struct vm_blob *blob)
{
	struct headers headers;

	return read_headers(vm, blob->start, &headers) && is_same_nmethod(vm, &headers, blob);
}

/* Releases differ in whether they keep a place as an address or as an offset. */
static uint64_t place_in(const struct vm_layout *layout, const uint8_t *header, enum vm_field field,
			 uint64_t base)
{
	return (layout->fields[field].width == sizeof(uint64_t) ? 0 : base) +
	       vm_layout_get(layout, header, field);
}

static void locate_tables(const struct vm_layout *layout, const uint8_t *header, struct vm_blob *blob)
{
	bool is_apart = vm_layout_has_tables_apart(layout);
	uint64_t base = is_apart ? place_in(layout, header, VM_NMETHOD_IMMUTABLE_DATA, 0) : blob->start;

	blob->pc_descs = place_in(layout, header, VM_NMETHOD_PC_DESCS, base);
	blob->scopes = place_in(layout, header, VM_NMETHOD_SCOPES, base);
	blob->pc_descs_end =
		is_apart ? blob->scopes : place_in(layout, header, VM_NMETHOD_DEPENDENCIES, base);
	blob->metadata = is_apart ? place_in(layout, header, VM_BLOB_RELOCATION_SIZE,
					     vm_layout_get(layout, header, VM_BLOB_MUTABLE_DATA))
				  : place_in(layout, header, VM_NMETHOD_METADATA, base);
}

static bool describe_nmethod(struct vm *vm, const uint8_t *header, struct vm_blob *blob)
{
	const struct vm_layout *layout = &vm->layout;

	blob->kind = VM_BLOB_COMPILED;
	blob->method = vm_layout_get(layout, header, VM_NMETHOD_METHOD);
	blob->compile_id = vm_layout_get(layout, header, VM_NMETHOD_COMPILE_ID);
	blob->original_pc_at = vm_layout_get(layout, header, VM_NMETHOD_ORIGINAL_PC);
	blob->deopt_handlers[0] = place_in(layout, header, VM_NMETHOD_DEOPT, blob->start);
	blob->deopt_handlers[1] = place_in(layout, header, VM_NMETHOD_HANDLE_DEOPT, blob->start);
	locate_tables(layout, header, blob);

	const struct vm_method *method = vm_method_find(vm, blob->method);

	if (method)
		blob->scope = vm_method_scope(vm, method, UINT64_MAX);
	return method && vm_blob_is_alive(vm, blob);
}

static bool describe_stubs(struct vm *vm, const uint8_t *header, struct vm_blob *blob)
{
	char name[BLOB_NAME_SIZE];

	if (!vm_read_text(vm->process, vm_layout_get(&vm->layout, header, VM_BLOB_NAME), name, sizeof(name)))
		return false;

	int name_id = intern_add(&vm->strings, name, strlen(name)), file_id = intern_add(&vm->strings, "", 0);

	if (equals(name, "Interpreter"))
		blob->kind = VM_BLOB_INTERPRETER;
	else if (starts_with(name, "StubRoutines") || strstr(name, "upcall"))
		blob->kind = VM_BLOB_ROUTINES;
	blob->scope = (struct vm_scope){ name_id, file_id };
	return name[0] && name_id >= 0 && file_id >= 0;
}

static bool read_blob(struct vm *vm, uint64_t address, struct vm_blob *ret)
{
	const struct vm_layout *layout = &vm->layout;
	const struct vm_heap *heap = heap_of(vm, address);
	struct vm_blob blob = { heap ? start_of_blob(vm, heap, address) : 0 };
	struct headers headers;

	if (!blob.start || !read_headers(vm, blob.start, &headers))
		return false;

	uint64_t frame_words = MAX(vm_layout_get(layout, headers.blob, VM_BLOB_FRAME_WORDS), 0);
	bool is_nmethod = (uint64_t)vm_layout_get(layout, headers.blob, VM_BLOB_HEADER_SIZE) ==
			  vm_layout_at(layout, VM_SIZEOF_NMETHOD);

	blob.end = place_in(layout, headers.blob, VM_BLOB_SIZE, blob.start);
	blob.code = place_in(layout, headers.blob, VM_BLOB_CODE, blob.start);
	blob.frame_bytes = frame_words * sizeof(uint64_t);
	blob.prologue_bytes = MAX((int16_t)vm_layout_get(layout, headers.blob, VM_BLOB_FRAME_COMPLETE), 0);
	if (blob.code < blob.start || address < blob.code || address >= blob.end || blob.end > heap->end ||
	    frame_words > FRAME_WORDS_MAX ||
	    !(is_nmethod ? describe_nmethod : describe_stubs)(vm, headers.blob, &blob))
		return false;
	*ret = blob;
	return true;
}

static size_t first_ending_after(const struct vm *vm, uint64_t address)
{
	size_t low = 0, high = vm->blobs.count;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (vm->blobs.items[middle].end <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

/* It takes the place of any that it overlaps. */
static struct vm_blob *remember(struct vm *vm, struct vm_blob blob)
{
	size_t first = first_ending_after(vm, blob.start), end = first;

	if (vec_reserve(&vm->blobs, 1) < 0)
		return NULL;
	while (end < vm->blobs.count && vm->blobs.items[end].start < blob.end)
		end++;
	blob.serial = ++vm->blobs_read;
	blob.tenure = vm_tenure_begin(vm, &vm->code_epoch, end > first);
	memmove(vm->blobs.items + first + 1, vm->blobs.items + end, (vm->blobs.count - end) * sizeof(blob));
	vm->blobs.count += 1 - (end - first);
	vm->blobs.items[first] = blob;
	return &vm->blobs.items[first];
}

static bool is_same(const struct vm_blob *a, const struct vm_blob *b)
{
	return a->start == b->start && a->end == b->end && a->compile_id == b->compile_id &&
	       a->scope.name == b->scope.name;
}

static struct vm_blob *read_again(struct vm *vm, uint64_t address, struct vm_blob *known)
{
	struct vm_blob blob;

	if (known && known->kind == VM_BLOB_COMPILED && vm_blob_is_alive(vm, known))
		return known;
	if (!read_blob(vm, address, &blob))
		return NULL;
	return known && is_same(known, &blob) ? known : remember(vm, blob);
}

bool vm_blob_find(struct vm *vm, uint64_t address, struct vm_blob *ret)
{
	size_t i = first_ending_after(vm, address);
	struct vm_blob *blob =
		i < vm->blobs.count && vm->blobs.items[i].code <= address ? &vm->blobs.items[i] : NULL;

	/* The interpreter is never freed. */
	if (blob &&
	    (blob->kind == VM_BLOB_INTERPRETER || vm_tenure_holds(vm, &vm->code_epoch, &blob->tenure))) {
		*ret = *blob;
		return true;
	}

	struct vm_blob *fresh = read_again(vm, address, blob);

	if (!fresh && !blob)
		return false;
	if (fresh)
		vm_tenure_renew(vm, &fresh->tenure);
	*ret = fresh ? *fresh : *blob;
	/* It has been freed, and nothing tells whether that was before the sample. */
	if (!fresh && !vm_tenure_holds(vm, &vm->code_epoch, &blob->tenure))
		ret->tenure.since_ns = UINT64_MAX;
	return true;
}
