/* The user stack of a process that holds a runtime: the unwinder's frames and the modules', as one. */
#pragma once

#include "ptop/unwind/unwind.h"
#include "ptop/worker/guests.h"
#include "ptop/worker/labelling.h"
#include "ptop/worker/sites.h"

/* Fails only with -ENOMEM. */
int guest_stack_unwind(struct guest *guest, const struct snapshot *snapshot, const struct unwind_code *code,
		       struct sites *sites, struct unwound *ret, struct label_list *labels);
