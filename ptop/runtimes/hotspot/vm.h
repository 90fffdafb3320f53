/* One VM, and all that has been read from it. A zeroed one with a layout is ready for use. */
#pragma once

#include "common/intern.h"
#include "ptop/runtimes/hotspot/layout.h"

#define VM_HEAPS_MAX 8

/*
 * A sample is read some time after it was taken, and by then the VM may have put another method where the
 * sample's was. It cannot do so without moving a counter, one for code and one for classes.
 */
struct vm_epoch {
	uint64_t address; /* of the counter, or 0 when this VM has none */
	uint64_t value;
	uint64_t changed_ns; /* when it was last seen to have moved */
};

/* For how long something is known to have been at its address. */
struct vm_tenure {
	uint64_t since_ns;
	uint64_t in_use_ns; /* the latest sample that it was read for, and that it is known to be right for */
};

struct vm_heap {
	uint64_t start, end, segment_map;
	unsigned int segment_shift;
};

struct vm {
	struct vm_layout layout;
	struct runtime_process *process;
	uint64_t sample_ns, refreshed_ns;
	bool is_gone; /* so what was read earlier has to do */

	struct vm_epoch code_epoch, class_epoch;
	struct vm_heap heaps[VM_HEAPS_MAX];
	size_t heap_count;
	uint64_t call_stub_return, return_barrier, continuation_return;

	struct intern strings;
	struct intern method_addresses;
	vec_of(struct vm_method) methods;
	vec_of(struct vm_line) lines;
	vec_of(struct vm_blob) blobs; /* in order, and not overlapping */
	uint32_t blobs_read;
	struct intern site_keys;
	vec_of(struct vm_site) sites;
	vec_of(struct vm_scope) scopes;

	unsigned int frames_to_hide;
};

/* Forgets methods and code, and leaves the VM usable. */
void vm_forget(struct vm *vm);

/* Comes before each sample. Pointers to what was read earlier do not outlast it. */
void vm_start_sample(struct vm *vm, struct runtime_process *process, uint64_t sample_ns);

bool vm_read(struct vm *vm, uint64_t address, void *out, size_t size);
/* 0 for a member that cannot be read. */
int64_t vm_member(struct vm *vm, uint64_t address, enum vm_field field);
/* A string that ends in a NUL. Returns false unless all of it fits. */
bool vm_read_text(struct runtime_process *process, uint64_t address, char *out, size_t size);

/* Whether the sample in hand can do without reading a thing again. */
bool vm_tenure_holds(const struct vm *vm, const struct vm_epoch *epoch, const struct vm_tenure *tenure);
/* For a thing that has just been read for the first time. */
struct vm_tenure vm_tenure_begin(struct vm *vm, struct vm_epoch *epoch, bool replaces_another);
/* For one that has just been read, for the first time or not. */
void vm_tenure_renew(const struct vm *vm, struct vm_tenure *tenure);

/* Whether it was at its address when the sample was taken. */
static inline bool vm_tenure_covers_sample(const struct vm *vm, const struct vm_tenure *tenure)
{
	return tenure->since_ns <= vm->sample_ns;
}
