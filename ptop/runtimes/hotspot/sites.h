/* What is known of one instruction in generated code: the methods inlined there, and the state of its frame.
 */
#pragma once

#include "ptop/runtimes/hotspot/arch.h"
#include "ptop/runtimes/hotspot/code_cache.h"

struct vm_site {
	uint64_t callee; /* of the direct call that returns here, or 0 */
	uint32_t first_scope,
		scope_count;	 /* in the VM's scopes, leaf first; with none, the blob's own stands */
	enum vm_posture posture; /* of a thread that was interrupted here */
	bool is_safepoint;	 /* the compiler recorded this very address */
	bool can_be_returned_to;
	bool is_unreadable; /* so that methods may have been inlined here */
};

/* `pc` is in the blob. */
struct vm_site vm_site_find(struct vm *vm, const struct vm_blob *blob, uint64_t pc, bool is_call);

static inline bool vm_code_read(struct vm *vm, uint64_t pc, struct vm_code *ret)
{
	return vm_read(vm, pc - sizeof(ret->before), ret, sizeof(*ret));
}
